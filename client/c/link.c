/* Makes segments, and keeps them with whichever daemon is running. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

enum { MAX_COMPLAINTS = 16, LINE_BYTES = 4096 };

struct header {
    char magic[8];
    uint32_t version, padding;
    int64_t created;
};

/* A program may close every descriptor and use the numbers again. */
struct descriptor {
    int fd;
    dev_t device;
    ino_t inode;
};

static struct link {
    pthread_mutex_t mutex;
    pthread_cond_t answered;
    struct sockaddr_un address;
    struct descriptor socket, segments[MAX_SEGMENTS];
    int segment_count, unanswered;
} state = {.mutex = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER, .socket.fd = -1};

/* The parent's socket stays open, so that the daemon reads the slots that they share until both have gone. */
void strobe_forget_link(void)
{
    state = (struct link){.mutex = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER, .socket.fd = -1};
}

const char *strobe_socket_path(void)
{
    const char *path = getenv("STROBE_SOCKET");
    return path && *path ? path : "/run/strobe/strobed.sock";
}

void strobe_complain(const char *subject, const char *why)
{
    static _Atomic int complaints;
    if (complaints >= MAX_COMPLAINTS)
        return;
    complaints++;
    if (subject)
        dprintf(STDERR_FILENO, "strobe: \"%.60s\" is dropped: %s\n", subject, why);
    else
        dprintf(STDERR_FILENO, "strobe: %s\n", why);
}

/* Keeps clear of a standard stream that is closed, which the program may yet write to. */
static struct descriptor remember(int fd)
{
    struct stat info;
    if (fd >= 0 && fd <= STDERR_FILENO) {
        int low = fd;
        fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    if (fd < 0 || fstat(fd, &info) != 0)
        return (struct descriptor){.fd = -1};
    return (struct descriptor){fd, info.st_dev, info.st_ino};
}

static bool is_ours(struct descriptor d)
{
    struct stat info;
    return d.fd >= 0 && fstat(d.fd, &info) == 0 && info.st_dev == d.device && info.st_ino == d.inode;
}

static void offer(struct descriptor segment)
{
    if (!is_ours(state.socket) || !is_ours(segment))
        return;
    char text[] = "publish\n";
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    memset(&control, 0, sizeof control);
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &segment.fd, sizeof(int));
    struct iovec part = {text, strlen(text)};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    /* If this fails, the listener reads why, or finds that the daemon has gone. */
    sendmsg(state.socket.fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    state.unanswered++;
}

static void connect_and_offer(void)
{
    struct descriptor d = remember(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (d.fd < 0)
        return;
    if (connect(d.fd, (struct sockaddr *)&state.address, sizeof state.address) != 0 || fcntl(d.fd, F_SETFL, 0) != 0) {
        close(d.fd);
        return;
    }
    state.socket = d;
    for (int i = 0; i < state.segment_count; i++)
        offer(state.segments[i]);
}

static void take_answer(const char *line)
{
    static char last[LINE_BYTES];
    if (strncmp(line, "error ", 6) == 0) {
        if (strcmp(line, last) != 0)
            strobe_complain(NULL, line + 6);
        snprintf(last, sizeof last, "%s", line);
        return;
    }
    pthread_mutex_lock(&state.mutex);
    state.unanswered--;
    pthread_cond_broadcast(&state.answered);
    pthread_mutex_unlock(&state.mutex);
}

static void read_answers(struct descriptor d)
{
    char line[LINE_BYTES];
    size_t length = 0;
    while (is_ours(d) && length < sizeof line) {
        ssize_t got = recv(d.fd, line + length, sizeof line - length, 0);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return;
        length += (size_t)got;
        for (char *end; (end = memchr(line, '\n', length));) {
            *end++ = '\0';
            take_answer(line);
            length -= (size_t)(end - line);
            memmove(line, end, length);
        }
    }
}

static void *maintain(void *unused)
{
    pthread_mutex_lock(&state.mutex);
    for (;;) {
        struct descriptor d = state.socket;
        pthread_mutex_unlock(&state.mutex);
        read_answers(d);

        pthread_mutex_lock(&state.mutex);
        if (is_ours(d))
            close(d.fd);
        state.socket.fd = -1;
        state.unanswered = 0;
        pthread_cond_broadcast(&state.answered);
        pthread_mutex_unlock(&state.mutex);

        sleep(1);
        pthread_mutex_lock(&state.mutex);
        connect_and_offer();
    }
    return unused;
}

static void start_link(void)
{
    const char *path = strobe_socket_path();
    if (strlen(path) >= sizeof state.address.sun_path) {
        strobe_complain(NULL, "STROBE_SOCKET is too long for a socket's path");
        return;
    }
    state.address.sun_family = AF_UNIX;
    strcpy(state.address.sun_path, path);
    connect_and_offer();

    /* The program's signals must not come to this thread. */
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, maintain, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* It waits a little for the daemon, which could not match a process to its job once it had exited. */
static void share(struct descriptor segment)
{
    pthread_mutex_lock(&state.mutex);
    state.segments[state.segment_count++] = segment;
    if (state.segment_count == 1)
        start_link();
    else
        offer(segment);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    while (state.unanswered > 0 && pthread_cond_timedwait(&state.answered, &state.mutex, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&state.mutex);
}

/* Writing allocates the pages, so that a lack of memory is an error and not a signal. */
static bool fill(int fd, size_t size)
{
    static const char zeros[4096];
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
        errno = EFBIG;
        return false;
    }
    for (size_t done = 0; done < size; done += sizeof zeros)
        if (write(fd, zeros, sizeof zeros) != sizeof zeros)
            return false;
    return true;
}

struct slot *strobe_new_segment(size_t slots)
{
    size_t size = (slots + 1) * sizeof(struct slot);
    struct descriptor d = remember(memfd_create("strobe", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (d.fd < 0)
        return NULL;
    struct slot *memory = fill(d.fd, size) ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, d.fd, 0) : MAP_FAILED;
    if (memory == MAP_FAILED) {
        int cause = errno;
        close(d.fd);
        errno = cause;
        return NULL;
    }
    /* The first is unknown before Linux 5.1. The daemon says if it misses any. */
    fcntl(d.fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    fcntl(d.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    struct header header = {{'S', 'T', 'R', 'O', 'B', 'E', 'A', 'P'}, 1, 0, monotonic_ns()};
    memcpy((void *)memory, &header, sizeof header);
    share(d);
    return memory + 1;
}
