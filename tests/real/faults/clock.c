/* Preloaded, it moves the wall clock by as many seconds as the link $HOME/clock spells. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    const char *home = getenv("HOME");
    if (result == 0 && clock == CLOCK_REALTIME && home) {
        char path[4096], offset[32] = "";
        snprintf(path, sizeof path, "%s/clock", home);
        if (readlink(path, offset, sizeof offset - 1) > 0) time->tv_sec += atol(offset);
    }
    return result;
}
