/* CRC-32C, by the processor's instruction where we know it, and from a table elsewhere. */
#ifndef CACHECORE_CRC32C_H
#define CACHECORE_CRC32C_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GNUC__)
#include <nmmintrin.h>
#define CRC32C_TARGET __attribute__((target("sse4.2")))
#define crc32c_has_instruction() __builtin_cpu_supports("sse4.2")
#define crc32c_step64 _mm_crc32_u64
#elif defined(__ARM_FEATURE_CRC32) && defined(__AARCH64EL__)
#include <arm_acle.h>
#define CRC32C_TARGET
#define crc32c_has_instruction() 1
#define crc32c_step64 __crc32cd
#endif

static uint32_t crc32c_table[256];

static void crc32c_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
        crc32c_table[byte] = crc;
    }
}

static uint32_t crc32c_by_table(uint32_t crc, const uint8_t *data, size_t size) {
    while (size--) crc = (crc >> 8) ^ crc32c_table[(crc ^ *data++) & 0xFF];
    return crc;
}

#ifdef CRC32C_TARGET
CRC32C_TARGET static uint32_t crc32c_by_instruction(uint32_t crc, const uint8_t *data, size_t size) {
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        crc = (uint32_t)crc32c_step64(crc, word);
    }
    return crc32c_by_table(crc, data, size);
}
#endif

static uint32_t crc32c(const uint8_t *data, size_t size) {
#ifdef CRC32C_TARGET
    if (crc32c_has_instruction()) return ~crc32c_by_instruction(0xFFFFFFFFu, data, size);
#endif
    return ~crc32c_by_table(0xFFFFFFFFu, data, size);
}

#endif
