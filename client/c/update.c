/* The hot path. Each word stands alone, so no ordering is needed. */
#include "internal.h"
#include "strobe.h"

#include <float.h>
#include <string.h>

/* A span's low bits count the calls that are under way, and the rest is the sum
 * of all ends less all starts. */
enum { ACTIVE_BITS = 14, MAX_ACTIVE = (1 << ACTIVE_BITS) - 1 };

static uint64_t load(_Atomic uint64_t *word) { return atomic_load_explicit(word, memory_order_relaxed); }

static void add(_Atomic uint64_t *word, uint64_t amount) { atomic_fetch_add_explicit(word, amount, memory_order_relaxed); }

static bool swap(_Atomic uint64_t *word, uint64_t *old, uint64_t next)
{
    return atomic_compare_exchange_weak_explicit(word, old, next, memory_order_relaxed, memory_order_relaxed);
}

void strobe_counter_add(strobe_counter *counter, double amount)
{
    struct slot *slot = (struct slot *)counter;
    if (!(amount > 0 && amount <= DBL_MAX))
        return;
    uint64_t old = load(&slot->value), next;
    do {
        double sum;
        memcpy(&sum, &old, sizeof sum);
        sum += amount;
        memcpy(&next, &sum, sizeof next);
    } while (!swap(&slot->value, &old, next));
}

void strobe_gauge_set(strobe_gauge *gauge, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    atomic_store_explicit(&((struct slot *)gauge)->value, ~bits, memory_order_relaxed);
}

void strobe_timer_start(strobe_timer *timer)
{
    struct slot *slot = (struct slot *)timer;
    uint64_t now = (uint64_t)monotonic_ns() << ACTIVE_BITS, old = load(&slot->span);
    while ((old & MAX_ACTIVE) != MAX_ACTIVE && !swap(&slot->span, &old, old - now + 1))
        continue;
}

void strobe_timer_stop(strobe_timer *timer)
{
    struct slot *slot = (struct slot *)timer;
    uint64_t now = (uint64_t)monotonic_ns() << ACTIVE_BITS, old = load(&slot->span);
    while (old & MAX_ACTIVE) {
        if (swap(&slot->span, &old, old + now - 1)) {
            add(&slot->calls, 1);
            return;
        }
    }
}

void strobe_timer_record(strobe_timer *timer, int64_t nanoseconds)
{
    struct slot *slot = (struct slot *)timer;
    add(&slot->recorded, nanoseconds > 0 ? (uint64_t)nanoseconds : 0);
    add(&slot->calls, 1);
}
