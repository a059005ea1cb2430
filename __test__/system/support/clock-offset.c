// Preloaded to advance the real-time clock by the number of seconds in the file $CLOCK_OFFSET_FILE.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  int status = syscall(SYS_clock_gettime, clock, time);
  if (status != 0 || clock != CLOCK_REALTIME) return status;
  char text[16] = "";
  int descriptor = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY);
  if (read(descriptor, text, sizeof text - 1) > 0) time->tv_sec += atoi(text);
  close(descriptor);
  return 0;
}
