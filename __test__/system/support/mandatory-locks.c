// Preloaded to make locks mandatory, as they are on Windows and on SMB mounts: a read or a write fails
// with EACCES if another open file has an exclusive lock on one of its bytes.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Whether a file in the format of /proc/locks lists an exclusive flock on `inode`.
static int lists_flock(const char *path, ino_t inode) {
  FILE *file = fopen(path, "re");
  char line[256], inode_field[32];
  int is_listed = 0;
  snprintf(inode_field, sizeof inode_field, ":%lu ", inode);
  while (file && !is_listed && fgets(line, sizeof line, file))
    is_listed = strstr(line, "FLOCK") && strstr(line, "WRITE") && strstr(line, inode_field);
  if (file) fclose(file);
  return is_listed;
}

// A negative `offset` is the file position.
static int is_denied(int descriptor, off_t offset, size_t length) {
  struct stat status;
  if (length == 0 || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return 0;
  struct flock range = {.l_type = F_RDLCK, .l_whence = offset < 0 ? SEEK_CUR : SEEK_SET, .l_start = offset < 0 ? 0 : offset, .l_len = length};
  char own_locks[64];
  snprintf(own_locks, sizeof own_locks, "/proc/self/fdinfo/%d", descriptor);
  int has_range_lock = fcntl(descriptor, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  if (!has_range_lock && (!lists_flock("/proc/locks", status.st_ino) || lists_flock(own_locks, status.st_ino))) return 0;
  errno = EACCES;
  return 1;
}

ssize_t read(int descriptor, void *data, size_t length) {
  return is_denied(descriptor, -1, length) ? -1 : syscall(SYS_read, descriptor, data, length);
}

ssize_t write(int descriptor, const void *data, size_t length) {
  return is_denied(descriptor, -1, length) ? -1 : syscall(SYS_write, descriptor, data, length);
}

ssize_t pread64(int descriptor, void *data, size_t length, off_t offset) {
  return is_denied(descriptor, offset, length) ? -1 : syscall(SYS_pread64, descriptor, data, length, offset);
}

ssize_t pwrite64(int descriptor, const void *data, size_t length, off_t offset) {
  return is_denied(descriptor, offset, length) ? -1 : syscall(SYS_pwrite64, descriptor, data, length, offset);
}
