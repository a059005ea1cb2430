// Preloaded to delay each name lookup by the five seconds after which the resolver tries its next server.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **result) {
  dprintf(2, "LOOKUP %s\n", host);
  sleep(5);
  return ((__typeof__(&getaddrinfo))dlsym(RTLD_NEXT, "getaddrinfo"))(host, service, hints, result);
}
