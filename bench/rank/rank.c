/*
 * A process of a job. It holds some memory, and computes for a moment twice a
 * second, so that its counters move while the CPUs stay nearly free.
 *
 * Usage: rank UID
 * It begins when its standard input is closed, by when it is in its cgroups.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORDS = 1 << 17, WORDS_A_STEP = 1 << 10, PAUSE_US = 500000 };

static volatile uint64_t data[WORDS];

int main(int argc, char **argv)
{
	if (argc != 2 || setuid(atoi(argv[1])) != 0)
		err(1, "cannot become the job's user");
	while (getchar() != EOF)
		;
	for (int i = 0; i < WORDS; i++)
		data[i] = i;
	for (;; usleep(PAUSE_US))
		for (int i = 1; i < WORDS_A_STEP; i++)
			data[i] += data[i - 1];
}
