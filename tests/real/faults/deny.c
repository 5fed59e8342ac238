/* deny socket|connect PROGRAM...: runs PROGRAM as agents' sandboxes do, where either making a
   Unix socket, or connecting and binding any socket, fails with EPERM. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(value, if_equal, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define PROGRAM(steps) (struct sock_fprog){sizeof steps / sizeof *steps, steps}

int main(int count, char **words) {
    struct sock_filter making[] = {
        LOAD(nr), SKIP(SYS_socket, 0, 3), LOAD(args[0]), SKIP(AF_UNIX, 0, 1), DENY, ALLOW,
    };
    struct sock_filter using[] = {
        LOAD(nr), SKIP(SYS_connect, 1, 0), SKIP(SYS_bind, 0, 1), DENY, ALLOW,
    };
    if (count < 3) return 2;
    struct sock_fprog filter = strcmp(words[1], "socket") ? PROGRAM(using) : PROGRAM(making);
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execvp(words[2], words + 2);
    perror("deny");
    return 1;
}
