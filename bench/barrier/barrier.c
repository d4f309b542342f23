/*
 * Fixed work on every CPU, with a barrier after each step, so that a delay on
 * any CPU delays them all.
 *
 * Usage: barrier STEPS
 * It prints how many seconds the steps took.
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A step takes about 100 microseconds, and its data stays in the cache unless something evicts it. */
enum { WORDS = 1 << 15, PASSES = 3 };

static long steps, threads;
static atomic_long arrivals;
static double seconds;
static _Atomic uint64_t result;

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static void meet(long times)
{
	arrivals++;
	while (arrivals < times * threads)
		;
}

static void *work(void *first)
{
	uint64_t words[WORDS] = {0}, x = 1;
	meet(1);
	double began = now();
	for (long step = 0; step < steps; step++) {
		for (int i = 0; i < PASSES * WORDS; i++)
			words[i % WORDS] = x = x * 6364136223846793005u + words[i % WORDS] + 1;
		meet(step + 2);
	}
	if (first)
		seconds = now() - began;
	result += x;
	return NULL;
}

int main(int argc, char **argv)
{
	static pthread_t workers[CPU_SETSIZE];
	cpu_set_t allowed;
	if (argc != 2 || (steps = atol(argv[1])) < 1)
		errx(2, "usage: barrier STEPS");
	if (sched_getaffinity(0, sizeof allowed, &allowed))
		err(1, "sched_getaffinity");
	threads = CPU_COUNT(&allowed);
	for (int cpu = 0, started = 0; started < threads; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		cpu_set_t one;
		pthread_attr_t pinned;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		if (pthread_attr_init(&pinned) || pthread_attr_setaffinity_np(&pinned, sizeof one, &one) ||
		    pthread_create(&workers[started], &pinned, work, started ? NULL : &seconds))
			errx(1, "cannot start a thread on CPU %d", cpu);
		started++;
	}
	for (int i = 0; i < threads; i++)
		pthread_join(workers[i], NULL);
	printf("%.6f\n", seconds);
	return 0;
}
