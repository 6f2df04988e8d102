# Resizing and mirroring images, which are arrays of [image, row, column, channel].
#
# The loops work on blocks of a fixed size, by way of a local array. That is the form which
# compilers turn into vector instructions unasked. So each row of floats has SLACK more at its end,
# for the last block to run into.

cdef enum:
    LANES = 4
    BLOCK = 16
    SLACK = 16

cdef struct Images:
    const char* data
    Py_ssize_t count, height, width, channels
    Py_ssize_t image_step, row_step  # in bytes; a row has no gaps
    bint has_floats  # or else bytes

cdef struct Between:  # two neighbours, and how far a sample lies from the first to the second
    Py_ssize_t low, high
    float share


cdef cnp.ndarray with_dense_rows(cnp.ndarray images):
    if images.ndim != 4 or images.shape[1] * images.shape[2] * images.shape[3] == 0:
        raise InvalidArgumentError("an image must have pixels")
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(images)
    if (
        cnp.PyArray_ISALIGNED(images)
        and (images.shape[3] == 1 or images.strides[3] == size)
        and (images.shape[2] == 1 or images.strides[2] == size * images.shape[3])
    ):
        return images
    return images.copy()


cdef cnp.ndarray as_bytes_or_floats(cnp.ndarray images):
    is_ready = cnp.PyArray_TYPE(images) == cnp.NPY_UINT8 or images.descr == FLOAT32_DTYPE
    return with_dense_rows(images if is_ready else images.astype(np.float32))


cdef Images images_of(cnp.ndarray array) noexcept:
    return Images(
        cnp.PyArray_BYTES(array), array.shape[0], array.shape[1], array.shape[2], array.shape[3],
        array.strides[0], array.strides[1], cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32,
    )


cdef void load_row(Images* images, Py_ssize_t image, Py_ssize_t y, float* row) noexcept nogil:
    cdef const char* start = images.data + image * images.image_step + y * images.row_step
    cdef Py_ssize_t at = 0, k, size = images.width * images.channels
    cdef uint8_t[BLOCK] block
    if images.has_floats:
        memcpy(row, start, size * sizeof(float))
        return
    while at + BLOCK <= size:
        memcpy(block, start + at, BLOCK)
        for k in range(BLOCK):
            row[at + k] = block[k]
        at += BLOCK
    for k in range(at, size):
        row[k] = <uint8_t>start[k]


@cython.cdivision(True)
cdef inline Py_ssize_t blocks_in(Py_ssize_t size) noexcept nogil:
    return (size + LANES - 1) // LANES


cdef inline void blend(const float* low, const float* high, float share, float* out) noexcept nogil:
    # This form, unlike a weighted sum, keeps a flat area exactly as it is.
    cdef float[LANES] block
    cdef int k
    for k in range(LANES):
        block[k] = low[k] + (high[k] - low[k]) * share
    memcpy(out, block, sizeof(block))


cdef inline void add_weighted(const float* values, float weight, float* sums) noexcept nogil:
    cdef float[LANES] block
    cdef int k
    for k in range(LANES):
        block[k] = sums[k] + values[k] * weight
    memcpy(sums, block, sizeof(block))


@cython.cdivision(True)
cdef Between between(Py_ssize_t index, Py_ssize_t before, Py_ssize_t after) noexcept nogil:
    # Pixels are sampled at their centres. Single precision gives TensorFlow's very numbers.
    cdef float half = 0.5, scale = <float>before / <float>after
    cdef float place = (<float>index + half) * scale - half
    return Between(
        min(max(<Py_ssize_t>floorf(place), 0), before - 1),
        min(max(<Py_ssize_t>ceilf(place), 0), before - 1),
        place - floorf(place),
    )


cdef void blend_columns(
    const float* row, Between* columns, Py_ssize_t width, Py_ssize_t channels, float* out
) noexcept nogil:
    # A block may run into the next pixel, which is written afterwards.
    cdef Py_ssize_t x, block, at
    if channels <= LANES:
        for x in range(width):
            blend(row + columns[x].low, row + columns[x].high, columns[x].share, out + x * channels)
        return
    for x in range(width):
        for block in range(blocks_in(channels)):
            at = block * LANES
            blend(
                row + columns[x].low + at, row + columns[x].high + at, columns[x].share,
                out + x * channels + at,
            )


cdef int bilinear(Images* images, Py_ssize_t height, Py_ssize_t width, float* out) except -1 nogil:
    cdef Py_ssize_t image, x, y, at, top_y, bottom_y
    cdef Py_ssize_t size = width * images.channels, loaded_size = images.width * images.channels
    cdef Between rows
    cdef Between* columns = <Between*>calloc(width, sizeof(Between))
    cdef float* loaded = <float*>calloc(loaded_size + 2 * size + 3 * SLACK, sizeof(float))
    if columns == NULL or loaded == NULL:
        free(columns)
        free(loaded)
        raise MemoryError
    cdef float* top = loaded + loaded_size + SLACK
    cdef float* bottom = top + size + SLACK
    for x in range(width):
        columns[x] = between(x, images.width, width)
        columns[x].low *= images.channels
        columns[x].high *= images.channels
    for image in range(images.count):
        top_y = bottom_y = -1
        for y in range(height):
            rows = between(y, images.height, height)
            if rows.low != top_y and rows.low == bottom_y:
                top, bottom, top_y, bottom_y = bottom, top, bottom_y, top_y
            if rows.low != top_y:
                top_y = rows.low
                load_row(images, image, top_y, loaded)
                blend_columns(loaded, columns, width, images.channels, top)
            if rows.high != bottom_y:
                bottom_y = rows.high
                load_row(images, image, bottom_y, loaded)
                blend_columns(loaded, columns, width, images.channels, bottom)
            at = 0
            while at + LANES <= size:
                blend(top + at, bottom + at, rows.share, out + at)
                at += LANES
            for x in range(at, size):
                out[x] = top[x] + (bottom[x] - top[x]) * rows.share
            out += size
    free(columns)
    free(loaded)
    return 0


cdef cnp.ndarray new_floats(Images* images, Py_ssize_t height, Py_ssize_t width):
    if height < 1 or width < 1:
        raise InvalidArgumentError("an image must have pixels")
    return np.empty((images.count, height, width, images.channels), np.float32)


def resize_bilinear(cnp.ndarray images not None, Py_ssize_t height, Py_ssize_t width):
    """New images of float32, each pixel between its four neighbours."""
    images = as_bytes_or_floats(images)
    cdef Images source = images_of(images)
    cdef cnp.ndarray result = new_floats(&source, height, width)
    with nogil:
        bilinear(&source, height, width, <float*>cnp.PyArray_DATA(result))
    return result


cdef struct Taps:  # for each of `size` results, `count` places and their weights
    const int64_t* places
    const float* weights
    Py_ssize_t size, count


cdef Taps taps_of(cnp.ndarray places, cnp.ndarray weights, Py_ssize_t limit) except *:
    if not (
        places.ndim == 2
        and (<object>places).shape == (<object>weights).shape
        and (places.descr, weights.descr) == (INT64_DTYPE, FLOAT32_DTYPE)
        and cnp.PyArray_ISCARRAY_RO(places)
        and cnp.PyArray_ISCARRAY_RO(weights)
        and 0 <= places.min() <= places.max() < limit
    ):
        raise ValueError("the taps do not suit the image")
    return Taps(
        <int64_t*>cnp.PyArray_DATA(places), <float*>cnp.PyArray_DATA(weights),
        places.shape[0], places.shape[1],
    )


cdef int weighted(Images* images, Taps rows, Taps columns, float* out) except -1 nogil:
    cdef Py_ssize_t image, x, y, block, at, tap, k, channels = images.channels
    cdef Py_ssize_t size = columns.size * channels, loaded_size = images.width * channels
    cdef float[LANES] sums
    cdef float* loaded = <float*>calloc(2 * loaded_size + size + 3 * SLACK, sizeof(float))
    if loaded == NULL:
        raise MemoryError
    cdef float* mixed = loaded + loaded_size + SLACK
    cdef float* result = mixed + loaded_size + SLACK
    for image in range(images.count):
        for y in range(rows.size):
            for at in range(loaded_size):
                mixed[at] = 0
            for tap in range(y * rows.count, (y + 1) * rows.count):
                if rows.weights[tap] != 0:
                    load_row(images, image, rows.places[tap], loaded)
                    for block in range(blocks_in(loaded_size)):
                        at = block * LANES
                        add_weighted(loaded + at, rows.weights[tap], mixed + at)
            for x in range(columns.size):
                for block in range(blocks_in(channels)):
                    at = block * LANES
                    for k in range(LANES):
                        sums[k] = 0
                    for tap in range(x * columns.count, (x + 1) * columns.count):
                        if columns.weights[tap] != 0:
                            add_weighted(
                                mixed + columns.places[tap] * channels + at,
                                columns.weights[tap], sums,
                            )
                    memcpy(result + x * channels + at, sums, sizeof(sums))
            memcpy(out, result, size * sizeof(float))
            out += size
    free(loaded)
    return 0


def resize_weighted(cnp.ndarray images not None, tuple rows not None, tuple columns not None):
    """New images of float32, each pixel a weighted sum.

    `rows` and `columns` are pairs of 2-D arrays, with a row for each new one: the places to read,
    as int64, and their weights, as float32.
    """
    images = as_bytes_or_floats(images)
    cdef Images source = images_of(images)
    cdef Taps down = taps_of(<cnp.ndarray?>rows[0], <cnp.ndarray?>rows[1], source.height)
    cdef Taps across = taps_of(<cnp.ndarray?>columns[0], <cnp.ndarray?>columns[1], source.width)
    cdef cnp.ndarray result = new_floats(&source, down.size, across.size)
    with nogil:
        weighted(&source, down, across, <float*>cnp.PyArray_DATA(result))
    return result


cdef inline void mirror_row(
    const char* row, Py_ssize_t width, Py_ssize_t size, char* out
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        memcpy(out + x * size, row + (width - 1 - x) * size, size)


def mirrored(cnp.ndarray images not None):
    """New images with their columns reversed. NumPy would take a call for each pixel."""
    if not cnp.PyArray_ISNUMBER(images) or cnp.PyArray_SIZE(images) == 0:
        return images[:, :, ::-1].copy()
    images = with_dense_rows(images)
    cdef Images source = images_of(images)
    cdef cnp.ndarray result = np.empty((<object>images).shape, images.descr)
    cdef Py_ssize_t image, y, size = source.channels * cnp.PyArray_ITEMSIZE(images)
    cdef char* out = cnp.PyArray_BYTES(result)
    cdef const char* row
    with nogil:
        for image in range(source.count):
            for y in range(source.height):
                row = source.data + image * source.image_step + y * source.row_step
                # With a constant size, each copy is a move or two.
                if size == 12:
                    mirror_row(row, source.width, 12, out)
                elif size == 3:
                    mirror_row(row, source.width, 3, out)
                elif size == 4:
                    mirror_row(row, source.width, 4, out)
                elif size == 1:
                    mirror_row(row, source.width, 1, out)
                else:
                    mirror_row(row, source.width, size, out)
                out += source.width * size
    return result
