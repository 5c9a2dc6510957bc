#include <Python.h>

float scale_on_host(float value);

static PyObject *scale(PyObject *self, PyObject *value) {
    return PyFloat_FromDouble(scale_on_host(PyFloat_AsDouble(value)));
}

static PyMethodDef methods[] = {{"scale", scale, METH_O}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "scale", NULL, -1, methods};

PyMODINIT_FUNC PyInit_scale(void) { return PyModule_Create(&module); }
