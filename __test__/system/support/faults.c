// Preloaded to inject a fault into one file operation under $FAULT_PATH. strace can inject errors
// too, but it counts calls per thread, and a save moves between threads.
//
//   FAULT_CALL=c,d,...              the system calls to count
//   FAULT_AT=n FAULT_ERRNO=e        counted call n fails with errno e, and is logged to standard error
//   FAULT_SIGNAL=s                  raise signal s before that call instead of failing it
//   FAULT_TRACE=1                   also log every other counted call
//   FAULT_SKIP_SYNC=file|directory  make fsync a no-op for that file type

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_int call_count;

static int is_counted(const char *call) {
  char list[256], entry[32];
  snprintf(list, sizeof list, ",%s,", getenv("FAULT_CALL"));
  snprintf(entry, sizeof entry, ",%s,", call);
  return strstr(list, entry) != NULL;
}

static int inject_fault(const char *call, const char *path) {
  const char *fault_index = getenv("FAULT_AT"), *prefix = getenv("FAULT_PATH"), *signal = getenv("FAULT_SIGNAL");
  if (!fault_index || !is_counted(call) || strncmp(path, prefix, strlen(prefix)) != 0) return 0;
  if (++call_count != atoi(fault_index)) {
    if (getenv("FAULT_TRACE")) dprintf(2, "CALL %s %s\n", call, path);
    return 0;
  }
  dprintf(2, "FAULT %s %s\n", call, path);
  if (signal) return raise(atoi(signal));
  errno = atoi(getenv("FAULT_ERRNO"));
  return 1;
}

static int inject_descriptor_fault(const char *call, int descriptor) {
  char link[64], path[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && inject_fault(call, path);
}

int open64(const char *path, int flags, ...) {
  va_list args;
  va_start(args, flags);
  int mode = flags & O_CREAT ? va_arg(args, int) : 0;
  va_end(args);
  return inject_fault(flags & O_CREAT ? "create" : "open", path) ? -1 : REAL(open64)(path, flags, mode);
}

int mkdir(const char *path, mode_t mode) { return inject_fault("mkdir", path) ? -1 : REAL(mkdir)(path, mode); }

int rename(const char *from, const char *to) { return inject_fault("rename", to) ? -1 : REAL(rename)(from, to); }

int linkat(int from_directory, const char *from, int to_directory, const char *to, int flags) {
  return inject_fault("link", to) ? -1 : REAL(linkat)(from_directory, from, to_directory, to, flags);
}

// Removing a nonexistent path changes nothing, so it is not counted.
int unlink(const char *path) { return access(path, F_OK) == 0 && inject_fault("unlink", path) ? -1 : REAL(unlink)(path); }

int rmdir(const char *path) { return access(path, F_OK) == 0 && inject_fault("rmdir", path) ? -1 : REAL(rmdir)(path); }

// Only recursive removal calls this, for subdirectories.
int unlinkat(int directory, const char *name, int flags) {
  return (directory == AT_FDCWD ? inject_fault("rmdir", name) : inject_descriptor_fault("rmdir", directory)) ? -1 : REAL(unlinkat)(directory, name, flags);
}

int futimens(int descriptor, const struct timespec times[2]) {
  return inject_descriptor_fault("touch", descriptor) ? -1 : REAL(futimens)(descriptor, times);
}

ssize_t write(int descriptor, const void *data, size_t length) {
  return inject_descriptor_fault("write", descriptor) ? -1 : REAL(write)(descriptor, data, length);
}

int fsync(int descriptor) {
  const char *skipped_type = getenv("FAULT_SKIP_SYNC");
  struct stat status;
  if (skipped_type && fstat(descriptor, &status) == 0 && strcmp(skipped_type, S_ISDIR(status.st_mode) ? "directory" : "file") == 0) return 0;
  return inject_descriptor_fault("fsync", descriptor) ? -1 : REAL(fsync)(descriptor);
}
