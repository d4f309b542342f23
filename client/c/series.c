/* Gives each series its slot. */
#include "internal.h"
#include "strobe.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Segments grow fourfold, and all of them fill two thirds of the table. */
enum { FIRST_SLOTS = 64, TABLE_SIZE = 1 << 15, MAX_RANK = 999999999 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int rank = -1;

/* The mutex guards these. */
static struct slot *table[TABLE_SIZE];
static struct slot *next_slot, *phase;
static size_t free_slots;
static int segments;
static bool inherited;

/* Takes the updates of series that there is no room for. */
static struct slot spare;

static void lock(void) { pthread_mutex_lock(&mutex); }

static void unlock(void) { pthread_mutex_unlock(&mutex); }

/* A child's handles go on adding to its parent's slots, so a fork costs nothing.
 * What it gets from now on is its own. */
static void enter_child(void)
{
    inherited = true;
    phase = NULL;
    free_slots = 0;
    segments = 0;
    strobe_forget_link();
    unlock();
}

static void initialize(void)
{
    static const char *const variables[] = {"STROBE_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
        "MV2_COMM_WORLD_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables && rank < 0; i++) {
        const char *text = getenv(variables[i]);
        char *end = NULL;
        long number = text ? strtol(text, &end, 10) : -1;
        if (number >= 0 && number <= MAX_RANK && end != text && !*end)
            rank = (int)number;
    }
    pthread_atfork(lock, unlock, enter_child);
}

void strobe_set_rank(int number)
{
    pthread_once(&once, initialize);
    rank = number;
}

/* Returns the length that the instance needs, as snprintf does. */
static size_t format_instance(char *text, size_t size, const char *name, const char *tags)
{
    char own[24] = "";
    int number = rank;
    if (number >= 0 && strncmp(tags, "rank=", 5) != 0 && !strstr(tags, ",rank="))
        snprintf(own, sizeof own, "%srank=%d", *tags ? "," : "", number);
    if (!*tags && !*own)
        return (size_t)snprintf(text, size, "%s", name);
    return (size_t)snprintf(text, size, "%s{%s%s}", name, tags, own);
}

static struct slot **probe(uint32_t label, const char *instance, size_t length)
{
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)instance[i]) * 16777619u;
    for (hash ^= hash >> 15;; hash++) {
        struct slot **entry = &table[hash % TABLE_SIZE];
        if (!*entry || ((*entry)->label == label && memcmp((*entry)->instance, instance, length) == 0))
            return entry;
    }
}

static bool make_room(const char *instance)
{
    if (free_slots > 0)
        return true;
    if (segments == MAX_SEGMENTS) {
        strobe_complain(instance, "a process may have 21819 series");
        return false;
    }
    size_t slots = ((size_t)FIRST_SLOTS << 2 * segments) - 1;
    if (!(next_slot = strobe_new_segment(slots))) {
        strobe_complain(instance, strerror(errno));
        return false;
    }
    free_slots = slots;
    segments++;
    return true;
}

struct slot *strobe_find(enum kind kind, const char *name, const char *tags)
{
    int cancellation, saved = errno;
    pthread_once(&once, initialize);
    char instance[INSTANCE_BYTES + 1];
    size_t length = format_instance(instance, sizeof instance, name ? name : "", tags ? tags : "");
    if (length > INSTANCE_BYTES) {
        strobe_complain(instance, "a name and its tags may have 192 bytes");
        errno = saved;
        return &spare;
    }
    uint32_t label = (uint32_t)kind | (uint32_t)length << 16;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    lock();
    if (inherited)
        memset(table, 0, sizeof table);
    inherited = false;
    struct slot **entry = probe(label, instance, length);
    if (!*entry && make_room(instance)) {
        *entry = next_slot++;
        free_slots--;
        memcpy((*entry)->instance, instance, length);
        atomic_store_explicit(&(*entry)->label, label, memory_order_release);
    }
    struct slot *slot = *entry ? *entry : &spare;
    unlock();
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
    return slot;
}

strobe_counter *strobe_counter_get(const char *name, const char *tags) { return (strobe_counter *)strobe_find(COUNTER, name, tags); }

strobe_gauge *strobe_gauge_get(const char *name, const char *tags) { return (strobe_gauge *)strobe_find(GAUGE, name, tags); }

strobe_timer *strobe_timer_get(const char *name, const char *tags) { return (strobe_timer *)strobe_find(TIMER, name, tags); }

void strobe_phase(const char *name)
{
    struct slot *next = NULL;
    if (name && *name) {
        char tag[INSTANCE_BYTES];
        snprintf(tag, sizeof tag, "name=%s", name);
        for (char *at = tag + strlen("name="); (at = strpbrk(at, "{},="));)
            *at = '_';
        next = strobe_find(PHASE, "phase", tag);
    }
    lock();
    if (phase)
        strobe_timer_stop((strobe_timer *)phase);
    if ((phase = next))
        strobe_timer_start((strobe_timer *)phase);
    unlock();
}
