/* An OpenMP solver that leaves CPUs to whatever else runs on its node. Before
 * each step it reads the blackboard, and takes only the CPUs that are free.
 *
 *     make -C client/c
 *     cc -O2 -fopenmp -Iclient/c -o adapt examples/adapt/adapt.c client/c/build/libstrobe.a -lm
 *     strobe run -- ./adapt 20
 *
 * Start `yes >/dev/null` in another terminal, and it gives up a thread. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strobe.h>

enum { CELLS = 1 << 20 };
enum { RUNNABLE, CPUS, METRICS };

/* Returns how many threads suit the node, once for each tick of the daemon. */
static int choose_threads(int threads, int most)
{
    static const char *const metrics[METRICS] = {"runnable_tasks", "online_cpus"};
    static strobe_reader *reader;
    static int64_t last_tick;
    if (!reader && !(reader = strobe_reader_open(NULL, "cpu", "all", metrics, METRICS)))
        return threads;

    strobe_reading node[METRICS];
    int64_t tick;
    if (strobe_reader_read(reader, node, &tick) != STROBE_FRESH) {
        strobe_reader_reopen(reader);
        return threads;
    }
    /* The daemon counts itself among the runnable tasks. */
    double idle = node[CPUS].value - (node[RUNNABLE].value - 1);
    if (tick == last_tick || isnan(idle))
        return threads;
    last_tick = tick;
    return (int)fmax(1, fmin(most, threads + idle));
}

static double relax(double *restrict next, const double *restrict now, int threads)
{
    double residual = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : residual)
    for (int i = 1; i < CELLS - 1; i++) {
        next[i] = (now[i - 1] + now[i] + now[i + 1]) / 3;
        residual += fabs(next[i] - now[i]);
    }
    return residual;
}

int main(int argc, char **argv)
{
    static double field[2][CELLS];
    double end = omp_get_wtime() + (argc > 1 ? atof(argv[1]) : 10);
    int most = omp_get_max_threads(), threads = most;
    strobe_gauge *team = strobe_gauge_get("threads", NULL), *residual = strobe_gauge_get("residual", NULL);
    strobe_counter *steps = strobe_counter_get("steps", NULL);

    strobe_phase("setup");
    for (int i = 0; i < CELLS; i++)
        field[0][i] = 1 + i % 1000;

    strobe_phase("solve");
    for (unsigned step = 0; omp_get_wtime() < end; step++) {
        int chosen = choose_threads(threads, most);
        if (chosen != threads || step == 0) {
            printf("step %u: threads %d\n", step, chosen);
            fflush(stdout);
        }
        threads = chosen;
        strobe_gauge_set(team, threads);
        strobe_gauge_set(residual, relax(field[~step & 1], field[step & 1], threads));
        strobe_counter_add(steps, 1);
    }
    return 0;
}
