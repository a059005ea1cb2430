// An addon that exports the MiB currently allocated by malloc, measured when it is loaded.

#include <malloc.h>

int napi_create_double(void *env, double number, void **value);

void *napi_register_module_v1(void *env, void *exports) {
  struct mallinfo2 heap = mallinfo2();
  napi_create_double(env, (heap.uordblks + heap.hblkhd) / 1048576.0, &exports);
  return exports;
}
