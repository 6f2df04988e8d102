/* A module that is both C99 and C++17. It imports the API here, and calls it from calls.c. */
#include <cachecore.h>

PyObject *use_native(PyObject *module, PyObject *cache);
PyObject *use_objects(PyObject *module, PyObject *args);

static PyMethodDef methods[] = {
    {"use_native", use_native, METH_O, NULL},
    {"use_objects", use_objects, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "header_user", NULL, 0, methods, NULL, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit_header_user(void) {
    return cachecore_import() == 0 ? PyModule_Create(&definition) : NULL;
}
