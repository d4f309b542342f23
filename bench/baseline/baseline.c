/*
 * The least that any sampler must do: wake on a timer and reread six files.
 * It parses nothing and sends nothing.
 *
 * Usage: baseline INTERVAL_US PHASE_US
 * At SIGTERM it prints, for each tick, its time and how late the wake-up was,
 * both in microseconds.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static const char *const paths[] = {
	"/proc/stat", "/proc/meminfo", "/proc/vmstat", "/proc/net/dev", "/proc/diskstats", "/proc/loadavg",
};

enum { FILES = sizeof paths / sizeof *paths, MAX_TICKS = 1 << 20 };

static volatile sig_atomic_t stopping;
static int64_t woke[MAX_TICKS];
static char buffer[1 << 16];

static void stop(int signal_number)
{
	(void)signal_number;
	stopping = 1;
}

static int64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static struct timespec to_timespec(int64_t us)
{
	return (struct timespec){ .tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000 };
}

/* Some of these files come a page at a time, so only an empty read is the end. */
static void reread(int fd)
{
	ssize_t n;
	for (off_t at = 0; (n = pread(fd, buffer, sizeof buffer, at)) > 0; at += n)
		;
	if (n < 0)
		err(1, "pread");
}

int main(int argc, char **argv)
{
	if (argc != 3 || atoll(argv[1]) <= 0)
		errx(2, "usage: baseline INTERVAL_US PHASE_US");
	const int64_t interval = atoll(argv[1]), phase = atoll(argv[2]);

	int fds[FILES];
	for (int i = 0; i < FILES; i++)
		if ((fds[i] = open(paths[i], O_RDONLY)) < 0)
			err(1, "%s", paths[i]);

	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop }, NULL);
	const struct itimerspec ticks = {
		.it_interval = to_timespec(interval),
		.it_value = to_timespec((now_us() / interval + 1) * interval + phase),
	};
	const int timer = timerfd_create(CLOCK_REALTIME, 0);
	if (timer < 0 || timerfd_settime(timer, TFD_TIMER_ABSTIME, &ticks, NULL) < 0)
		err(1, "timerfd");

	int count = 0;
	while (!stopping && count < MAX_TICKS) {
		uint64_t expiries;
		if (read(timer, &expiries, sizeof expiries) < 0) {
			if (errno == EINTR)
				continue;
			err(1, "read");
		}
		woke[count++] = now_us();
		for (int i = 0; i < FILES; i++)
			reread(fds[i]);
	}
	for (int i = 0; i < count; i++) {
		const int64_t late = (woke[i] - phase) % interval;
		printf("%" PRId64 " %" PRId64 "\n", woke[i] - late, late);
	}
	return 0;
}
