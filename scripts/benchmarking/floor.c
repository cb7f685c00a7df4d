/* The yardstick: the system calls and hashing that each job cannot avoid, one
 * directory to a thread. It acts on no result and writes no manifest.
 *
 *   floor stat SRC       stat every entry
 *   floor hash SRC       and open, stat, read, SHA-256 and stat every file
 *   floor rest SRC       stat, open and probe every file; then stat all again
 *   floor copy SRC DST   hash, with the probe, the write and the times; then stat all again
 */
#define _GNU_SOURCE
#define OPENSSL_SUPPRESS_DEPRECATED
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROBE = 1, READ = 2, WRITE = 4 };

struct task {
    struct task *next;
    int from, to;
};

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct task *stack;
    int unfinished, steps;
} walk = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static _Thread_local char chunk[256 * 1024];

#define TRY(call) ({ long result = (call); if (result < 0) err(1, #call); result; })

static void enqueue(int from, int to) {
    struct task *task = malloc(sizeof *task);
    pthread_mutex_lock(&walk.mutex);
    *task = (struct task){walk.stack, from, to};
    walk.stack = task;
    walk.unfinished++;
    pthread_mutex_unlock(&walk.mutex);
    pthread_cond_signal(&walk.changed);
}

static void visit_file(const struct task *in, const char *name) {
    struct stat seen;
    int source = TRY(openat(in->from, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW));
    TRY(fstat(source, &seen));
    if (walk.steps & PROBE && !fcntl(source, F_SETSIG, SIGURG) && !fcntl(source, F_SETLEASE, F_RDLCK))
        fcntl(source, F_SETLEASE, F_UNLCK);
    if (walk.steps & READ) {
        int copy = walk.steps & WRITE ? TRY(openat(in->to, name, O_CREAT | O_EXCL | O_WRONLY, 0444)) : -1;
        SHA256_CTX state;
        SHA256_Init(&state);
        off_t done = 0;
        while (done < seen.st_size) {
            long count = TRY(read(source, chunk, sizeof chunk));
            if (count == 0) errx(1, "%s shrank", name);
            SHA256_Update(&state, chunk, count);
            if (copy != -1) TRY(write(copy, chunk, count));
            done += count;
        }
        SHA256_Final((unsigned char *)chunk, &state);
        TRY(fstat(source, &seen));
        if (copy != -1) {
            struct timespec times[] = {seen.st_atim, seen.st_mtim};
            TRY(futimens(copy, times));
            close(copy);
        }
    }
    close(source);
}

static void visit_directory(const struct task *task) {
    DIR *listing = fdopendir(task->from);
    struct dirent *entry;
    while ((entry = readdir(listing))) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) continue;
        struct stat seen;
        TRY(fstatat(task->from, name, &seen, AT_SYMLINK_NOFOLLOW));
        if (S_ISREG(seen.st_mode) && walk.steps) visit_file(task, name);
        if (!S_ISDIR(seen.st_mode)) continue;
        int to = -1;
        if (walk.steps & WRITE) {
            TRY(mkdirat(task->to, name, 0700));
            to = TRY(openat(task->to, name, O_DIRECTORY));
        }
        enqueue(TRY(openat(task->from, name, O_DIRECTORY | O_NOFOLLOW)), to);
    }
    closedir(listing);
    if (task->to != -1) {
        TRY(fchmod(task->to, 0555));
        close(task->to);
    }
}

static void *work(void *nothing) {
    pthread_mutex_lock(&walk.mutex);
    while (walk.unfinished > 0) {
        struct task *task = walk.stack;
        if (task == NULL) {
            pthread_cond_wait(&walk.changed, &walk.mutex);
            continue;
        }
        walk.stack = task->next;
        pthread_mutex_unlock(&walk.mutex);
        visit_directory(task);
        free(task);
        pthread_mutex_lock(&walk.mutex);
        walk.unfinished--;
    }
    pthread_mutex_unlock(&walk.mutex);
    pthread_cond_broadcast(&walk.changed);
    return nothing;
}

static void run(int steps, const char *from, int to) {
    cpu_set_t allowed;
    TRY(sched_getaffinity(0, sizeof allowed, &allowed));
    pthread_t workers[CPU_COUNT(&allowed)];
    walk.steps = steps;
    enqueue(TRY(open(from, O_DIRECTORY)), to);
    for (int i = 0; i < CPU_COUNT(&allowed); i++) pthread_create(workers + i, NULL, work, NULL);
    for (int i = 0; i < CPU_COUNT(&allowed); i++) pthread_join(workers[i], NULL);
}

int main(int count, char **words) {
    const char *job = count > 2 ? words[1] : "";
    if (strcmp(job, "hash") == 0) return run(READ, words[2], -1), 0;
    if (strcmp(job, "copy") == 0 && count == 4) {
        TRY(mkdir(words[3], 0700));
        run(PROBE | READ | WRITE, words[2], TRY(open(words[3], O_DIRECTORY)));
    } else if (strcmp(job, "rest") == 0) {
        run(PROBE, words[2], -1);
    } else if (strcmp(job, "stat") != 0) {
        errx(2, "usage: floor stat|hash|rest SRC, or floor copy SRC DST");
    }
    run(0, words[2], -1);
}
