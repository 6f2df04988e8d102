/* Threads that Python never sees, for native_stress.py. A broken promise aborts the process. */
#include <cachecore.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#define CHECK(test) ((test) ? (void)0 : (fprintf(stderr, "failed: %s\n", #test), abort()))
enum { KEYS = 48, MOST_PINS = 12, MOST_THREADS = 32, FAILED = 5, ALIVE = 0x600D };

typedef struct {
    int alive, key, process;
    atomic_int users;
    cc_native *cache;
    cc_ref *part; /* A value that it keeps pinned, or NULL. Always that of a lower key. */
} Value;

typedef struct {
    cc_native *cache;
    uint64_t random;
    int depth, pins;
} Worker;

/* ctypes reads these. */
atomic_long built, destroyed, failed, nested, closed, steps;
static atomic_int stopping, arrived;
static pthread_t threads[MOST_THREADS];
static Worker workers[MOST_THREADS];
static int running;

static unsigned roll(Worker *worker, unsigned sides) {
    worker->random = worker->random * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(worker->random >> 33) % sides;
}

/* Keys of many lengths, a few of them long. */
static size_t spell(int key, char *bytes) {
    size_t size = key % 8 == 7 ? 600 : 1 + (size_t)key;
    memset(bytes, key, size);
    return size;
}

static void destroy(void *pointer) {
    Value *value = pointer;
    CHECK(value->alive == ALIVE && value->users == 0 && value->process == getpid());
    value->alive = 0;
    cc_unref(value->cache, value->part);
    if (value->key % 5 == 0) cc_erase(value->cache, "\1\1", 2);
    free(value);
    destroyed++;
}

static int make(cc_native *cache, int key, cc_ref *part, cc_built *out) {
    Value *value = malloc(sizeof *value);
    *value = (Value){ALIVE, key, getpid(), 0, cache, part};
    *out = (cc_built){value, key == 13 ? 1 << 20 : 10 * (size_t)key, destroy};
    built++;
    return 0;
}

static cc_ref *get(Worker *worker, int key);

static int build(const void *bytes, size_t size, void *arg, cc_built *out) {
    Worker *worker = arg;
    int key = ((const char *)bytes)[size - 1];
    cc_ref *part = NULL;
    if (roll(worker, 4) == 0) sched_yield();
    if (roll(worker, 8) == 0) return failed++, FAILED;
    if (worker->depth < 3 && roll(worker, 4) == 0) { /* Any key: its own, or one in a cycle. */
        int other = roll(worker, 4) ? (int)roll(worker, KEYS) : key;
        worker->depth++;
        part = get(worker, other);
        worker->depth--;
        nested++;
        if (other >= key) cc_unref(worker->cache, part), part = NULL;
    }
    return make(worker->cache, key, part, out);
}

static cc_ref *get(Worker *worker, int key) {
    char bytes[600];
    cc_ref *ref;
    int code = cc_get_or_build(worker->cache, bytes, spell(key, bytes), build, worker, &ref);
    CHECK(code == 0 ? ref != NULL : ref == NULL && (code == FAILED || code == CC_CLOSED));
    closed += code == CC_CLOSED;
    return ref;
}

static void let_go(Worker *worker, cc_ref *ref) {
    if (ref == NULL) return;
    Value *value = cc_pointer(ref);
    CHECK(value->alive == ALIVE);
    atomic_fetch_sub_explicit(&value->users, 1, memory_order_relaxed);
    cc_unref(worker->cache, ref);
}

/* The counts are relaxed, so that they order nothing that the cache should have ordered. */
static void step(Worker *worker, cc_ref **held) {
    char bytes[600];
    int key = (int)roll(worker, 1 + roll(worker, KEYS)), action = (int)roll(worker, 16);
    let_go(worker, *held);
    *held = NULL;
    if (action == 0) cc_erase(worker->cache, bytes, spell(key, bytes));
    else if (action < 6) *held = cc_find(worker->cache, bytes, spell(key, bytes));
    else *held = get(worker, key);
    if (*held != NULL) {
        Value *value = cc_pointer(*held);
        CHECK(value->alive == ALIVE && value->key == key);
        atomic_fetch_add_explicit(&value->users, 1, memory_order_relaxed);
    }
    atomic_fetch_add_explicit(&steps, 1, memory_order_relaxed);
}

static void take_steps(Worker *worker, long count) {
    cc_ref *held[MOST_PINS] = {NULL};
    while (count < 0 ? !stopping : count-- > 0) step(worker, &held[roll(worker, worker->pins)]);
    for (int i = 0; i < MOST_PINS; i++) let_go(worker, held[i]);
}

static void *work_until_stopped(void *worker) { return take_steps(worker, -1), NULL; }

static void *work_briefly(void *worker) { return take_steps(worker, 20), NULL; }

static int build_slowly(const void *bytes, size_t size, void *arg, cc_built *out) {
    while (arrived < 8) sched_yield();
    usleep(20000);
    return make(((Worker *)arg)->cache, 1, NULL, out);
}

static void *miss_one_key(void *arg) {
    Worker *worker = arg;
    cc_ref *ref;
    arrived++;
    CHECK(cc_get_or_build(worker->cache, "one", 3, build_slowly, worker, &ref) == 0);
    cc_unref(worker->cache, ref);
    return NULL;
}

static cc_native *open_cache(PyObject *object) {
    CHECK(cachecore_import() == 0);
    return cc_native_of(object);
}

void start(PyObject *cache, const char *job, int count, int seed) {
    void *(*run)(void *) = !strcmp(job, "until stopped") ? work_until_stopped
                           : !strcmp(job, "briefly")     ? work_briefly
                                                         : miss_one_key;
    stopping = arrived = 0;
    for (running = 0; running < count; running++) {
        workers[running] = (Worker){open_cache(cache), 100u * seed + running, 0, 1 + running % 12};
        CHECK(pthread_create(&threads[running], NULL, run, &workers[running]) == 0);
    }
}

/* It keeps the GIL, so a thread that needed that would never end. */
void stop(void) {
    stopping = 1;
    while (running > 0) pthread_join(threads[--running], NULL);
}

void work_here(PyObject *cache, int count) {
    take_steps(&(Worker){open_cache(cache), 1, 0, MOST_PINS}, count);
}

static void stop_and_report(void) {
    stop();
    puts(built == destroyed && closed > 0 ? "closed, and all destroyed" : "wrong");
}

static void wait_for_steps(void) {
    for (long goal = steps + 1000; steps < goal;) sched_yield();
}

/* The threads go on after the interpreter has ended. */
void stop_at_exit(void) {
    atexit(stop_and_report);
    atexit(wait_for_steps);
}

long read_count(atomic_long *count) { return *count; }
