/* The part of DLPack's C exchange interface, major version 1, by which a library shows us a tensor
 * without making an object. The layouts are the standard's. */
#ifndef CACHECORE_DLPACK_H
#define CACHECORE_DLPACK_H

#include <stdint.h>

#define DL_CPU 1

typedef struct {
    char *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* In items. */
    uint64_t byte_offset;
} dl_tensor;

/* Returns 0, or -1 with an exception set. What it fills in is valid until Python runs again. */
typedef int (*dl_describe)(void *tensor, dl_tensor *out);

typedef struct {
    uint32_t major, minor;
    void *older_version;
    void *allocate, *export_managed, *import_managed;
    dl_describe describe; /* May be NULL. */
} dl_exchange;

#endif
