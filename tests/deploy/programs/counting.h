// Counts a program's allocations, locks and system calls from `start_counting()` until `report_counts()`.
//
// The C library's own functions are replaced, so what it does for the program counts too. The kernel turns each
// system call into a signal, and does not carry it out. Only the ones that end the program are let through.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct Counts {
    volatile long allocations, locks, system_calls;
};
static Counts before_counting, *counts = &before_counting;

extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

void *malloc(size_t size) noexcept { return counts->allocations += 1, __libc_malloc(size); }
void *calloc(size_t count, size_t size) noexcept { return counts->allocations += 1, __libc_calloc(count, size); }
void *realloc(void *data, size_t size) noexcept { return counts->allocations += 1, __libc_realloc(data, size); }
void *aligned_alloc(size_t unit, size_t size) noexcept { return counts->allocations += 1, __libc_memalign(unit, size); }
int posix_memalign(void **data, size_t unit, size_t size) noexcept { return !(*data = aligned_alloc(unit, size)); }
void free(void *data) noexcept { counts->allocations += data != nullptr, __libc_free(data); }

// The program has one thread, so these need not lock.
int pthread_mutex_lock(pthread_mutex_t *) noexcept { return counts->locks += 1, 0; }
int pthread_mutex_trylock(pthread_mutex_t *) noexcept { return counts->locks += 1, 0; }
int pthread_mutex_unlock(pthread_mutex_t *) noexcept { return 0; }
int pthread_rwlock_rdlock(pthread_rwlock_t *) noexcept { return counts->locks += 1, 0; }
int pthread_rwlock_wrlock(pthread_rwlock_t *) noexcept { return counts->locks += 1, 0; }
int pthread_rwlock_unlock(pthread_rwlock_t *) noexcept { return 0; }
int pthread_spin_lock(pthread_spinlock_t *) noexcept { return counts->locks += 1, 0; }
}

// Call it first. The program goes on in a child, whose counts the parent prints once that has ended.
static Counts *watch() {
    auto *shared = static_cast<Counts *>(mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    int status = 1;
    if (fork() == 0) return shared;
    wait(&status);
    printf("%ld allocations, %ld locks, %ld system calls\n", shared->allocations, shared->locks, shared->system_calls);
    if (status != 0) puts("The program failed.");
    exit(0);
}

static void start_counting(Counts *shared) {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    signal(SIGSYS, [](int) { counts->system_calls += 1; });
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        perror("cannot count system calls");
        exit(1);
    }
    counts = shared;
}

[[noreturn]] static void report_counts(bool is_right) { _exit(!is_right); }

// One of each, to show that they are seen.
static void offend() {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static void *volatile kept;
    kept = ::operator new(1 + !kept);
    pthread_mutex_lock(&mutex);
    getppid();
}
