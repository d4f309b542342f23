/* Uses every part of the publishing API, from threads and across a fork. It is also C++. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strobe.h>
#include <sys/wait.h>
#include <unistd.h>

static void *work(void *unused)
{
    strobe_counter *steps = strobe_counter_get("steps", "solver=cg,level=2");
    strobe_timer *solve = strobe_timer_get("solve", NULL);
    for (int i = 0; i < 5000; i++) {
        strobe_timer_start(solve);
        strobe_counter_add(steps, 0.5);
        strobe_timer_stop(solve);
    }
    strobe_counter_add(steps, -1);
    strobe_counter_add(steps, NAN);
    return unused;
}

int main(int argc, char **argv)
{
    strobe_phase("set,up");
    strobe_gauge_set(strobe_gauge_get("residual", NULL), 1.5e-6);
    strobe_timer_record(strobe_timer_get("io", "rank=9"), 250000000);
    char text[300] = "";
    for (int i = 0; i < 100; i++) {
        snprintf(text, sizeof text, "i=%d", i);
        strobe_gauge_set(strobe_gauge_get("many", text), i);
    }
    memset(text, 'x', sizeof text - 1);
    strobe_gauge_set(strobe_gauge_get(text, NULL), 1);

    strobe_phase("solve");
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);

    strobe_counter *forks = strobe_counter_get("forks", NULL);
    strobe_counter_add(forks, 1);
    int status = 0;
    /* The thread sanitizer cannot follow a child that starts a thread. */
    int may_fork = argc > 1 && strcmp(argv[1], "fork") == 0;
    pid_t child = may_fork ? fork() : -1;
    if (child <= 0) {
        strobe_counter_add(forks, 10);
        strobe_counter_add(strobe_counter_get("forks", NULL), 100);
    }
    if (child == 0)
        _exit(0);
    if (child > 0)
        waitpid(child, &status, 0);
    strobe_phase(NULL);
    return status != 0;
}
