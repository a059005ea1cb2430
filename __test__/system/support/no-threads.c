// Preloaded to fail every pthread_create call from an image worker, as RLIMIT_NPROC would.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start_routine)(void *), void *argument) {
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  if (strcmp(name, "dsh-images") == 0) {
    // The tab shows that the fault was injected, and leaves the JSON that follows valid.
    if (write(STDOUT_FILENO, "\t", 1) < 0) _exit(1);
    return EAGAIN;
  }
  __typeof__(pthread_create) *real_create = dlsym(RTLD_NEXT, "pthread_create");
  return real_create(thread, attributes, start_routine, argument);
}
