# A short cut for keying the commonest PyTorch tensors, which costs a third of asking each one for
# its properties. Any other goes to the rule in cachecore/_libraries/_torch.py.

cdef enum:
    MAX_DENSE_AXES = 8


cdef bint has_memory(object tensor, size_t address, size_t size) except -1:
    # Not if its storage was freed or shrunk, nor for autograd's zeros, nor inside `functionalize`.
    cdef size_t start
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        return start != 0 and address + size <= start + <size_t>len(storage)
    except RuntimeError:
        return False


@cython.final
cdef class TensorKey:
    """Adds what `rule(tensor)` gives, which for a plain one is (dtype's name, digest, *shape)."""

    cdef object rule
    cdef dl_describe describe
    cdef dict dtype_names   # Only of those that can take the short cut.
    cdef dict forward_mode  # The globals of torch.autograd.forward_ad.

    def __cinit__(self, rule, exchange, dict dtype_names not None, dict forward_mode not None):
        cdef dl_exchange* table
        self.rule, self.dtype_names, self.forward_mode = rule, dtype_names, forward_mode
        if PyCapsule_IsValid(exchange, "dlpack_exchange_api"):
            table = <dl_exchange*>PyCapsule_GetPointer(exchange, "dlpack_exchange_api")
            self.describe = table.describe if table.major == 1 else NULL

    def __call__(self, tensor):
        return self.rule(tensor)

    cdef bint add(self, Key* key, object tensor, str argument, int depth) except -1:
        # Returns False, with nothing added, if the tensor is not plain.
        cdef dl_tensor view
        cdef int64_t shape[MAX_DENSE_AXES]
        cdef int64_t items = 1
        cdef size_t address, size
        cdef int axis
        name = self.dtype_names.get(tensor.dtype)
        if (
            name is None or self.describe == NULL or tensor.requires_grad or tensor.is_neg()
            or self.forward_mode.get("_current_level") != -1 or tensor.__dict__
        ):
            return False
        if self.describe(<void*>tensor, &view) != 0:
            PyErr_Clear()
            return False
        if view.device_type != DL_CPU or view.ndim > MAX_DENSE_AXES:
            return False
        for axis in reversed(range(view.ndim)):
            shape[axis] = view.shape[axis]
            if view.strides != NULL and view.strides[axis] != items and shape[axis] != 1:
                return False
            items *= shape[axis]
        address, size = <size_t>(view.data + view.byte_offset), items * (view.bits >> 3)
        if not has_memory(tensor, address, size):
            return False
        digest = digest_at(address, size)
        key_open(key, type(tensor), argument, depth)
        key_push_text(key, name)
        key_push(key, digest, ~hash(digest))
        for axis in range(view.ndim):
            key_add_hot(key, shape[axis], ARGUMENT, argument)
        key_push_identity(key, CLOSE)
        return True
