// All that a library asks of the operating system and the processor, besides what its generated code does.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Memory

#ifdef _WIN32
#include <malloc.h>
static void *allocate_aligned(size_t bytes) { return _aligned_malloc(bytes, ALIGNMENT); }
static void free_aligned(void *memory) { _aligned_free(memory); }
#else
static void *allocate_aligned(size_t bytes) { return aligned_alloc(ALIGNMENT, bytes); }
static void free_aligned(void *memory) { free(memory); }
#endif

// The process, its cores, and a clock for seeds

#if defined(__wasm__)

static int64_t process_number(void) { return 1; }
static int64_t available_cores(void) { return 1; }
static uint64_t ticks(void) { return 0; }

#elif defined(_WIN32)

// Declared here, since windows.h defines thousands of names that a model may have too.
__declspec(dllimport) unsigned long GetCurrentProcessId(void), GetActiveProcessorCount(unsigned short group);
__declspec(dllimport) int QueryPerformanceCounter(uint64_t *count), IsProcessorFeaturePresent(unsigned long feature);

static int64_t process_number(void) { return GetCurrentProcessId(); }
static int64_t available_cores(void) { return GetActiveProcessorCount(0xFFFF); }  // In all groups.

static uint64_t ticks(void) {
    uint64_t count;
    return QueryPerformanceCounter(&count), count;
}

#else

#include <inttypes.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

static int64_t process_number(void) { return getpid(); }

// On Linux, by the process's affinity and its cgroup's quota.
static int64_t available_cores(void) {
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) cores = CPU_COUNT(&allowed);
    FILE *limits = fopen("/sys/fs/cgroup/cpu.max", "re");
    int64_t quota, period;
    if (limits && fscanf(limits, "%" SCNd64 " %" SCNd64, &quota, &period) == 2 && period > 0 && quota / period < cores) {
        cores = (quota + period - 1) / period;
    }
    if (limits) fclose(limits);
#endif
    return cores > 1 ? cores : 1;
}

static uint64_t ticks(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec;
}

#endif

// Instructions. The words are those of processors.py.

#if defined(__x86_64__)

#include <cpuid.h>

static void read_features(uint32_t words[FEATURE_WORDS]) {
    uint32_t unused;
    __get_cpuid(1, &unused, &unused, &words[0], &unused);
    __get_cpuid_count(7, 0, &unused, &words[1], &words[2], &unused);
    __get_cpuid_count(7, 1, &words[3], &unused, &unused, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &words[4], &unused);
    if (words[0] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(words[5]), "=d"(unused) : "c"(0));
}

#elif defined(__aarch64__) && defined(__linux__)

#include <sys/auxv.h>

static void read_features(uint32_t words[FEATURE_WORDS]) { words[0] = getauxval(AT_HWCAP) >> 20 & 1; }

#elif defined(__aarch64__) && defined(_WIN32)

static void read_features(uint32_t words[FEATURE_WORDS]) { words[0] = !!IsProcessorFeaturePresent(43); }

#else

// Every Mac on Arm has the dot product, and a host refuses WebAssembly whose instructions it lacks.
static void read_features(uint32_t words[FEATURE_WORDS]) { words[0] = 1; }

#endif

// The kind that ARGAND_CPU names, if this processor is of it, or else the first that it is of; or KINDS.
static int find_kind(void) {
    uint32_t words[FEATURE_WORDS] = {0};
    read_features(words);
    const char *wanted = KINDS > 1 ? getenv("ARGAND_CPU") : NULL;
    int found = KINDS;
    for (int kind = 0; kind < KINDS; kind++) {
        bool suffices = true;
        for (int at = 0; at < FEATURE_WORDS; at++) suffices &= !(kinds[kind].features[at] & ~words[at]);
        if (suffices && (found == KINDS || (wanted && !strcmp(wanted, kinds[kind].name)))) found = kind;
    }
    return found;
}

static int this_kind(void) {
    static atomic_int known = -1;  // A virtual machine takes microseconds to answer.
    int kind = known;
    return kind >= 0 ? kind : (known = find_kind());
}
