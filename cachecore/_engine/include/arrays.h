/* The corner of NumPy's C API that we use. Nothing but np_load may be called before np_load. */
#ifndef CACHECORE_ARRAYS_H
#define CACHECORE_ARRAYS_H

#include <float.h>
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

static PyObject *np_singletons[NPY_HALF + 1];

/* Threads may run it together: they all write the same values. */
static int np_load(void) {
    if (_import_array() < 0) return -1;
    for (int type = 0; type <= NPY_HALF; type++) {
        if (PyTypeNum_ISNUMBER(type)) np_singletons[type] = (PyObject *)PyArray_DescrFromType(type);
    }
    return 0;
}

#define NP_ARRAY(object) ((PyArrayObject *)(object))
#define np_array_type() Py_NewRef((PyObject *)&PyArray_Type)
#define np_is_array(object) PyArray_Check(object)
#define np_is_plain_array(object) PyArray_CheckExact(object)
#define np_is_dtype(object) PyArray_DescrCheck(object)
#define np_is_scalar(object) PyArray_IsScalar(object, Generic)
#define np_is_number(object) (PyArray_IsScalar(object, Number) || PyArray_IsScalar(object, Bool))
#define np_is_integer(object) (PyArray_IsScalar(object, Integer) && !PyArray_IsScalar(object, Timedelta))
#define np_is_floating(object) PyArray_IsScalar(object, Floating)
#define np_dtype(array) Py_NewRef(PyArray_DESCR(NP_ARRAY(array)))
#define np_data(array) PyArray_BYTES(NP_ARRAY(array))
#define np_nbytes(array) PyArray_NBYTES(NP_ARRAY(array))
#define np_ndim(array) PyArray_NDIM(NP_ARRAY(array))
#define np_dim(array, axis) PyArray_DIM(NP_ARRAY(array), axis)
#define np_is_contiguous(array) PyArray_IS_C_CONTIGUOUS(NP_ARRAY(array))
#define np_owns_data(array) PyArray_CHKFLAGS(NP_ARRAY(array), NPY_ARRAY_OWNDATA)
#define np_contiguous(array) ((PyObject *)PyArray_GETCONTIGUOUS(NP_ARRAY(array)))

/* x87 long doubles fill ten bytes of their slot; the rest is whatever was there before. */
#define NP_LONG_DOUBLE_BYTES (LDBL_MANT_DIG == 64 ? 10 : sizeof(long double))

/* Whether it is a number type in which every byte counts. */
static inline int np_is_dense(PyArray_Descr *dtype) {
    int type = dtype->type_num;
    return PyTypeNum_ISNUMBER(type) && type != NPY_LONGDOUBLE && type != NPY_CLONGDOUBLE;
}

#define np_has_dense_dtype(array) np_is_dense(PyArray_DESCR(NP_ARRAY(array)))

/* Whether it is the one object that NumPy keeps for a number type. */
static inline int np_is_singleton(PyObject *dtype) {
    /* Asking for an instance of PyArrayDescr_Type would walk the bases of every other object. */
    if (Py_TYPE(Py_TYPE(dtype)) != Py_TYPE(&PyArrayDescr_Type)) return 0;
    int type = ((PyArray_Descr *)dtype)->type_num;
    if (type >= 0 && PyTypeNum_ISNUMBER(type)) return np_singletons[type] == dtype;
    if (!PyTypeNum_ISUSERDEF(type)) return 0;
    PyObject *singleton = (PyObject *)PyArray_DescrFromType(type);
    if (!singleton) return -1;
    Py_DECREF(singleton);
    return singleton == dtype;
}

/* Copies out the bits of a scalar, if it is dense and they fit. */
static inline int np_scalar_bits(PyObject *scalar, unsigned long long *bits) {
    PyArray_Descr *dtype = PyArray_DescrFromScalar(scalar);
    if (!dtype) return -1;
    int fits = np_is_dense(dtype) && (size_t)PyDataType_ELSIZE(dtype) <= sizeof *bits;
    Py_DECREF(dtype);
    *bits = 0;
    if (fits) PyArray_ScalarAsCtype(scalar, bits);
    return fits;
}

/* The bytes from an array's lowest address to its highest, and how many lie below its first item. */
static inline Py_ssize_t np_span(PyObject *array, Py_ssize_t *below) {
    Py_ssize_t above = PyArray_ITEMSIZE(NP_ARRAY(array));
    *below = 0;
    if (np_nbytes(array) == 0) return 0;
    for (int axis = 0; axis < np_ndim(array); axis++) {
        Py_ssize_t reach = (np_dim(array, axis) - 1) * PyArray_STRIDE(NP_ARRAY(array), axis);
        if (reach < 0) *below -= reach;
        else above += reach;
    }
    return *below + above;
}

/* Whether it is a view with the shape, strides and dtype of the array that it looks into. */
static inline int np_mirrors_base(PyObject *object) {
    PyArrayObject *view = NP_ARRAY(object), *base = NP_ARRAY(PyArray_BASE(view));
    if (!base || !PyArray_CheckExact((PyObject *)base)) return 0;
    if (PyArray_DESCR(view) != PyArray_DESCR(base) || np_ndim(view) != np_ndim(base)) return 0;
    for (int axis = 0; axis < np_ndim(view); axis++) {
        if (np_dim(view, axis) != np_dim(base, axis)) return 0;
        if (PyArray_STRIDE(view, axis) != PyArray_STRIDE(base, axis)) return 0;
    }
    return 1;
}

/* A new copy of an array, made quickly if it is one number. */
static inline PyObject *np_copy(PyObject *array) {
    if (np_ndim(array) > 0 || !np_has_dense_dtype(array))
        return PyArray_NewCopy(NP_ARRAY(array), NPY_KEEPORDER);
    PyArray_Descr *dtype = (PyArray_Descr *)np_dtype(array);
    PyObject *copy = PyArray_NewFromDescr(&PyArray_Type, dtype, 0, NULL, NULL, NULL, 0, NULL);
    if (copy) memcpy(np_data(copy), np_data(array), (size_t)PyArray_ITEMSIZE(NP_ARRAY(array)));
    return copy;
}

#endif
