// kill-at FOLDER PROGRAM [ARGUMENT...]
//
// Sends the program SIGKILL as its Nth change returns: a system call that has altered a file or started a
// process. strace cannot, since it counts each kind of call, and each thread, apart.
//
// FOLDER/at holds N, or 0 for no kill; without that file the program runs untraced. Each change is a line in
// FOLDER/changes. After a kill the last line is `killed`, and this program stays until FOLDER/at is removed, so
// that nothing restarts the other before its files have been looked at.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <linux/ptrace.h>

enum { LONGEST_PATH = 256, MOST_THREADS = 256 };

// What the argument that tells of a call is. OPENED is a path with flags after it.
enum subject { PATH, OPENED, DESCRIPTOR, FLAGS, FLAGS_BEHIND_POINTER };

static const struct call {
    long number;
    const char *name;
    enum subject subject;
    int argument;
} CALLS[] = {
    {SYS_openat, "create", OPENED, 1},       {SYS_write, "write", DESCRIPTOR, 0},
    {SYS_writev, "write", DESCRIPTOR, 0},    {SYS_pwrite64, "write", DESCRIPTOR, 0},
    {SYS_sendfile, "write", DESCRIPTOR, 0},  {SYS_copy_file_range, "write", DESCRIPTOR, 2},
    {SYS_ftruncate, "write", DESCRIPTOR, 0}, {SYS_fsync, "sync", DESCRIPTOR, 0},
    {SYS_fdatasync, "sync", DESCRIPTOR, 0},  {SYS_syncfs, "sync", DESCRIPTOR, 0},
    {SYS_fchmod, "chmod", DESCRIPTOR, 0},    {SYS_fchmodat, "chmod", PATH, 1},
    {SYS_fchown, "chown", DESCRIPTOR, 0},    {SYS_fchownat, "chown", PATH, 1},
    {SYS_renameat, "rename", PATH, 3},       {SYS_renameat2, "rename", PATH, 3},
    {SYS_linkat, "link", PATH, 3},           {SYS_symlinkat, "link", PATH, 2},
    {SYS_mkdirat, "mkdir", PATH, 1},         {SYS_unlinkat, "remove", PATH, 1},
    {SYS_clone, "spawn", FLAGS, 0},          {SYS_clone3, "spawn", FLAGS_BEHIND_POINTER, 0},
#ifdef SYS_open
    {SYS_open, "create", OPENED, 0},         {SYS_chmod, "chmod", PATH, 0},
    {SYS_rename, "rename", PATH, 1},         {SYS_symlink, "link", PATH, 1},
    {SYS_mkdir, "mkdir", PATH, 0},           {SYS_rmdir, "remove", PATH, 0},
    {SYS_unlink, "remove", PATH, 0},
#endif
};

// A thread that is inside a call which may turn out to be a change.
static struct attempt {
    pid_t thread;
    const char *name;
    char path[LONGEST_PATH];
} attempts[MOST_THREADS];

static struct attempt *attempt_of(pid_t thread) {
    for (struct attempt *it = attempts; it < attempts + MOST_THREADS; it++)
        if (it->thread == thread) return it;
    return NULL;
}

static void peek(pid_t thread, unsigned long address, void *into, size_t size) {
    struct iovec local = {into, size}, remote = {(void *)address, size};
    process_vm_readv(thread, &local, 1, &remote, 1, 0);
}

// Says whether the call concerns the machine's state, and names its file in `path`.
static int concerns_state(pid_t thread, const struct call *call, const __u64 *arguments, char *path) {
    unsigned long value = arguments[call->argument];
    char link[64];
    switch (call->subject) {
    case FLAGS_BEHIND_POINTER:
        peek(thread, value, &value, sizeof value);
        // fall through
    case FLAGS:
        return !(value & CLONE_THREAD);
    case OPENED:
        if (!(arguments[call->argument + 1] & (O_CREAT | O_TRUNC))) return 0;
        // fall through
    case PATH:
        peek(thread, value, path, LONGEST_PATH - 1);
        break;
    case DESCRIPTOR:
        snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, (int)value);
        if ((int)value <= STDERR_FILENO || readlink(link, path, LONGEST_PATH - 1) < 0 || path[0] != '/') return 0;
    }
    // The agent's status changes so often that it would take a third of the kills.
    return strncmp(path, "/dev/", 5) && !strstr(path, "status.json");
}

// Logs the call that has stopped the thread, and says so, if it has just made a change.
static int made_change(pid_t thread, int log) {
    struct ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info) < 0) return 0;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        for (const struct call *call = CALLS; call < CALLS + sizeof CALLS / sizeof *CALLS; call++) {
            if (call->number != (long)info.entry.nr) continue;
            struct attempt begun = {thread, call->name, ""}, *vacant = attempt_of(0);
            if (!vacant) errx(1, "too many threads");
            if (concerns_state(thread, call, info.entry.args, begun.path)) *vacant = begun;
        }
        return 0;
    }
    struct attempt *ended = attempt_of(thread);
    if (!ended) return 0;
    ended->thread = 0;
    return !info.exit.is_error && dprintf(log, "%s %s\n", ended->name, ended->path) > 0;
}

static pid_t start_traced(char **command) {
    pid_t program = fork();
    if (program == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    // Its threads are followed, and the programs that it starts are not.
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    if (waitpid(program, NULL, 0) < 0 || ptrace(PTRACE_SETOPTIONS, program, 0, options) < 0) err(1, "cannot trace");
    ptrace(PTRACE_SYSCALL, program, 0, 0);
    return program;
}

int main(int count, char **words) {
    if (count < 3) errx(2, "usage: kill-at FOLDER PROGRAM [ARGUMENT...]");
    char *plan, *changes;
    if (asprintf(&plan, "%s/at", words[1]) < 0 || asprintf(&changes, "%s/changes", words[1]) < 0) abort();
    FILE *planned = fopen(plan, "re");
    if (!planned) {
        execvp(words[2], words + 2);
        err(127, "%s", words[2]);
    }
    long left;
    int log = open(changes, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), status, killed = 0;
    if (fscanf(planned, "%ld", &left) != 1 || log < 0) err(1, "cannot use %s", words[1]);

    pid_t program = start_traced(words + 2), thread;
    while ((thread = waitpid(-1, &status, __WALL)) > 0 && (thread != program || WIFSTOPPED(status))) {
        if (!WIFSTOPPED(status) || killed) continue;
        int signal = WSTOPSIG(status), in_call = signal == (SIGTRAP | 0x80);
        if (in_call && made_change(thread, log) && --left == 0 && access(plan, F_OK) == 0)
            killed = kill(program, SIGKILL) == 0;
        else
            ptrace(PTRACE_SYSCALL, thread, 0, in_call || signal == SIGTRAP || signal == SIGSTOP ? 0 : signal);
    }
    if (killed) {
        dprintf(log, "killed\n");
        while (access(plan, F_OK) == 0) nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
