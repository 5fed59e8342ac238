/* Linked into a program, this pauses it at random before its calls on files, sockets, locks and
   processes. A race with a window of microseconds then has one of up to MAX_MS.

   Keepers clear their environment, so `run` compiles the settings in:
     SEED     selects the pauses
     ONE_IN   one call in this many pauses
     MAX_MS   the longest pause
     FOLDER   where the files `processes` and `log` are

   It needs glibc on a 64-bit machine. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A thread runs for this long between two pauses. Reading the whole process table takes thousands
   of calls, and would otherwise outlast any time limit without showing a race. */
#define SHORTEST_RUN_MS 10

static _Atomic uint64_t state;
static _Thread_local long next_pause_ms __attribute__((tls_model("initial-exec")));
static const char *first_argument = "-";

/* SplitMix64. It takes no lock, so it is safe in signal handlers and after a fork. */
static uint64_t next_random(void) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Returns the file's new length. It uses raw system calls, which do not come back here, and keeps
   no descriptor, since keepers close those that they do not know. */
static long append(const char *path, const char *text, size_t length) {
    int file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return 0;
    syscall(SYS_write, file, text, length);
    long end = syscall(SYS_lseek, file, 0, SEEK_CUR);
    syscall(SYS_close, file);
    return end;
}

/* Each process draws a number, so that two processes with one seed pause in different places. */
__attribute__((constructor)) static void start(int count, char **arguments) {
    if (count > 1) first_argument = arguments[1];
    state = ((uint64_t)SEED << 32) + append(FOLDER "/processes", ".", 1);
    state = next_random();
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void maybe_pause(const char *call) {
    if (next_random() % ONE_IN || now_ms() < next_pause_ms) return;
    int saved_errno = errno;
    long ms = 1 + next_random() % MAX_MS;
    char line[128];
    int length = snprintf(line, sizeof line, "%d %s %ld %.40s\n", getpid(), call, ms, first_argument);
    append(FOLDER "/log", line, length);
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) && errno == EINTR) {}
    next_pause_ms = now_ms() + SHORTEST_RUN_MS;
    errno = saved_errno;
}

/* Each of these functions takes at most six integers or pointers, which travel in the same
   registers whatever their types, so one signature serves them all. The label gives the wrapper
   the function's name without clashing with its declaration in a header. */
#define PAUSE_BEFORE(call)                                                     \
    long paused_##call(long, long, long, long, long, long) __asm__(#call);     \
    static long (*real_##call)(long, ...);                                     \
    __attribute__((constructor)) static void find_##call(void) {               \
        real_##call = dlsym(RTLD_NEXT, #call);                                 \
    }                                                                          \
    long paused_##call(long a, long b, long c, long d, long e, long f) {       \
        maybe_pause(#call);                                                    \
        return real_##call(a, b, c, d, e, f);                                  \
    }

PAUSE_BEFORE(open)
PAUSE_BEFORE(open64)
PAUSE_BEFORE(openat)
PAUSE_BEFORE(openat64)
PAUSE_BEFORE(opendir)
PAUSE_BEFORE(write)
PAUSE_BEFORE(writev)
PAUSE_BEFORE(ftruncate64)
PAUSE_BEFORE(rename)
PAUSE_BEFORE(renameat)
PAUSE_BEFORE(renameat2)
PAUSE_BEFORE(linkat)
PAUSE_BEFORE(symlink)
PAUSE_BEFORE(unlink)
PAUSE_BEFORE(unlinkat)
PAUSE_BEFORE(mkdir)
PAUSE_BEFORE(rmdir)

PAUSE_BEFORE(bind)
PAUSE_BEFORE(listen)
PAUSE_BEFORE(connect)
PAUSE_BEFORE(accept4)
PAUSE_BEFORE(send)
PAUSE_BEFORE(sendmsg)

PAUSE_BEFORE(flock)
PAUSE_BEFORE(fcntl)
PAUSE_BEFORE(fcntl64)

PAUSE_BEFORE(kill)
PAUSE_BEFORE(waitpid)
PAUSE_BEFORE(setsid)
PAUSE_BEFORE(exit)
