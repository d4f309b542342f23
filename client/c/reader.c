/* Reads the blackboard. */
#include "internal.h"
#include "strobe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORD_TIME = 1, WORD_EXPIRES, WORD_VALUES, CACHE_LINE = 64 };

struct board {
    char magic[8];
    uint32_t version;
    _Atomic uint32_t replaced;
    uint32_t directory_bytes;
    char reserved[44];
    char directory[];
};

/* Where a reader's metrics are in one file. */
struct place {
    struct board *board;
    size_t size;
    /* A sequence number, and two copies of copy_words each. */
    _Atomic uint64_t *row;
    size_t copy_words;
    size_t *words;
};

struct strobe_reader {
    struct place place;
    char *path, *set, *instance;
    size_t count;
    char *metrics[];
};

/* Each load is ordered before the next, so a value from a later tick shows as a changed sequence number. */
static uint64_t load(_Atomic uint64_t *word) { return atomic_load_explicit(word, memory_order_acquire); }

static double load_double(_Atomic uint64_t *word)
{
    uint64_t bits = load(word);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

strobe_status strobe_reader_read(const strobe_reader *reader, strobe_reading readings[], int64_t *time_us)
{
    const struct place *p = &reader->place;
    uint64_t sequence, time, expires;
    do {
        sequence = load(p->row);
        _Atomic uint64_t *copy = p->row + 1 + (sequence & 1) * p->copy_words;
        time = load(copy + WORD_TIME);
        expires = load(copy + WORD_EXPIRES);
        for (size_t i = 0; i < reader->count; i++)
            readings[i] = (strobe_reading){load_double(copy + p->words[i]), load_double(copy + p->words[i] + 1)};
    } while (load(p->row) != sequence);
    if (time_us)
        *time_us = (int64_t)time;
    if (atomic_load_explicit(&p->board->replaced, memory_order_relaxed))
        return STROBE_REPLACED;
    return monotonic_ns() > (int64_t)expires ? STROBE_STALE : STROBE_FRESH;
}

/* Returns the offset of the reader's row, or -1, and notes where its metrics are. */
static long search(const strobe_reader *reader, char *directory, struct place *p)
{
    bool in_set = false;
    p->copy_words = WORD_VALUES;
    for (char *line; (line = strsep(&directory, "\n"));) {
        const char *type = strsep(&line, "\t"), *name = strsep(&line, "\t");
        if (!name)
            continue;
        if (strcmp(type, "set") == 0) {
            in_set = strcmp(name, reader->set) == 0;
        } else if (in_set && strcmp(type, "metric") == 0) {
            for (size_t i = 0; i < reader->count; i++)
                if (strcmp(name, reader->metrics[i]) == 0)
                    p->words[i] = p->copy_words;
            p->copy_words += 2;
        } else if (in_set && line && strcmp(type, "row") == 0 && strcmp(name, reader->instance) == 0) {
            return strtol(line, NULL, 10);
        }
    }
    return -1;
}

/* Returns an errno value, or 0. */
static int locate(const strobe_reader *reader, struct place *p)
{
    size_t length = p->board->directory_bytes;
    size_t rows_at = (sizeof(struct board) + length + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (memcmp(p->board->magic, "STROBEBB", 8) != 0 || p->board->version != 1 || rows_at > p->size)
        return EPROTO;
    char *directory = strndup(p->board->directory, length);
    p->words = calloc(reader->count + 1, sizeof *p->words);
    bool allocated = directory && p->words;
    long offset = allocated ? search(reader, directory, p) : -1;
    free(directory);
    if (offset < 0)
        return allocated ? ENODATA : ENOMEM;
    if (offset % 8 != 0 || rows_at + (size_t)offset + 8 * (1 + 2 * p->copy_words) > p->size)
        return EPROTO;
    for (size_t i = 0; i < reader->count; i++)
        if (!p->words[i])
            return ENODATA;
    p->row = (void *)((char *)p->board + rows_at + offset);
    return 0;
}

static int map(const char *path, struct place *p)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), error = EPROTO;
    if (fd < 0)
        return errno;
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && (size_t)info.st_size >= sizeof(struct board)) {
        p->size = (size_t)info.st_size;
        void *memory = mmap(NULL, p->size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
        error = memory == MAP_FAILED ? errno : 0;
        p->board = error ? NULL : memory;
    }
    close(fd);
    return error;
}

static void release(struct place *p)
{
    if (p->board)
        munmap(p->board, p->size);
    free(p->words);
}

int strobe_reader_reopen(strobe_reader *reader)
{
    struct place next = {0};
    int error = map(reader->path, &next);
    if (error || (error = locate(reader, &next))) {
        release(&next);
        errno = error;
        return -1;
    }
    release(&reader->place);
    reader->place = next;
    return 0;
}

static char *choose_path(const char *path)
{
    char *beside;
    if (!path || !*path)
        path = getenv("STROBE_BLACKBOARD");
    if (path && *path)
        return strdup(path);
    return asprintf(&beside, "%s.blackboard", strobe_socket_path()) < 0 ? NULL : beside;
}

strobe_reader *strobe_reader_open(const char *path, const char *set, const char *instance,
                                  const char *const metrics[], size_t count)
{
    strobe_reader *reader = calloc(1, sizeof *reader + count * sizeof *reader->metrics);
    if (!reader)
        return NULL;
    reader->count = count;
    bool copied = (reader->path = choose_path(path)) && (reader->set = strdup(set)) &&
                  (reader->instance = strdup(instance ? instance : ""));
    for (size_t i = 0; copied && i < count; i++)
        copied = (reader->metrics[i] = strdup(metrics[i]));
    if (copied && strobe_reader_reopen(reader) == 0)
        return reader;
    int cause = errno;
    strobe_reader_close(reader);
    errno = cause;
    return NULL;
}

void strobe_reader_close(strobe_reader *reader)
{
    if (!reader)
        return;
    release(&reader->place);
    for (size_t i = 0; i < reader->count; i++)
        free(reader->metrics[i]);
    free(reader->path);
    free(reader->set);
    free(reader->instance);
    free(reader);
}
