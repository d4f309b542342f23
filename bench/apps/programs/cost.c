/* Prints the nanoseconds that each operation takes, as the median of seven rounds. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strobe.h>
#include <time.h>

enum { ROUNDS = 7, CALLS = 2000000 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

#define MEASURE(operation)                                 \
    do {                                                   \
        double rounds[ROUNDS];                             \
        for (int round = 0; round < ROUNDS; round++) {     \
            double began = now_ns();                       \
            for (int i = 0; i < CALLS; i++)                \
                operation;                                 \
            rounds[round] = (now_ns() - began) / CALLS;    \
        }                                                  \
        qsort(rounds, ROUNDS, sizeof *rounds, compare);    \
        printf("%f\n", rounds[ROUNDS / 2]);                \
    } while (0)

int main(void)
{
    static _Atomic uint64_t word;
    const char *const metrics[] = {"user_ms", "idle_ms"};
    strobe_reading readings[2];
    strobe_reader *reader = strobe_reader_open(NULL, "cpu", "all", metrics, 2);
    if (!reader) {
        perror("strobe_reader_open");
        return 1;
    }
    strobe_counter *counter = strobe_counter_get("counter", NULL);
    strobe_gauge *gauge = strobe_gauge_get("gauge", NULL);
    strobe_timer *timer = strobe_timer_get("timer", NULL);
    MEASURE(strobe_counter_add(counter, 1));
    MEASURE(strobe_gauge_set(gauge, i));
    MEASURE(strobe_timer_record(timer, 1));
    MEASURE((strobe_timer_start(timer), strobe_timer_stop(timer)));
    MEASURE(strobe_reader_read(reader, readings, NULL));
    MEASURE(atomic_fetch_add(&word, 1));
    return 0;
}
