// fusedops._C: a way from Python to the dispatcher without the argument parsing of `torch.ops`.
//
// It takes only the common call: tensors of no subclass, all on one device, with arguments of
// exactly the schema's types. Any other call returns NotImplemented, and is left to `torch.ops`.
// It keeps to Python's C API, because even one type of pybind11 would add seconds to the build.
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/object_ptr.h>

#include "linear.h"

namespace fusedops {
namespace {

using c10::IValue;
using torch::jit::Stack;
using Arguments = c10::SmallVector<IValue, 8>;

class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() { PyEval_RestoreThread(thread_); }

 private:
  PyThreadState* thread_;
};

std::optional<IValue> integer_from(PyObject* object) {
  if (!PyLong_CheckExact(object)) return std::nullopt;
  int overflow;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow ? std::nullopt : std::optional<IValue>(value);
}

std::optional<IValue> integers_from(PyObject* object) {
  if (!PyTuple_CheckExact(object)) return std::nullopt;
  c10::List<int64_t> values;
  values.reserve(PyTuple_GET_SIZE(object));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); ++i) {
    const std::optional<IValue> value = integer_from(PyTuple_GET_ITEM(object, i));
    if (!value) return std::nullopt;
    values.push_back(value->toInt());
  }
  return std::move(values);
}

std::optional<IValue> argument_from(PyObject* object, const c10::Type& type) {
  switch (type.kind()) {
    case c10::TypeKind::OptionalType:
      if (object == Py_None) return IValue();
      return argument_from(object, *type.containedTypes()[0]);
    case c10::TypeKind::TensorType:
      if (THPVariable_CheckExact(object)) return THPVariable_Unpack(object);
      break;
    case c10::TypeKind::FloatType:
      if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
      break;
    case c10::TypeKind::BoolType:
      if (PyBool_Check(object)) return object == Py_True;
      break;
    case c10::TypeKind::StringType:
      if (PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object)) {
        return std::string(PyUnicode_AsUTF8(object), PyUnicode_GET_LENGTH(object));
      }
      break;
    case c10::TypeKind::IntType: return integer_from(object);
    case c10::TypeKind::ListType: return integers_from(object);
    default: break;
  }
  return std::nullopt;
}

// Empty unless this is the common call. The first argument of every op is a tensor.
Arguments arguments_from(PyObject* const* objects, size_t count,
                         const c10::FunctionSchema& schema) {
  Arguments values;
  if (count != schema.arguments().size() || at::impl::torch_function_mode_enabled()) return values;
  for (size_t i = 0; i < count; ++i) {
    std::optional<IValue> value = argument_from(objects[i], *schema.arguments()[i].type());
    const bool is_elsewhere = value && i > 0 && value->isTensor() &&
                              value->toTensor().device() != values[0].toTensor().device();
    if (!value || is_elsewhere) {
      values.clear();
      break;
    }
    values.push_back(std::move(*value));
  }
  return values;
}

PyObject* to_python(Stack& results) {
  if (results.size() == 1) return THPVariable_Wrap(std::move(results[0]).toTensor());
  THPObjectPtr tuple(PyTuple_New(results.size()));
  if (!tuple) return nullptr;
  for (size_t i = 0; i < results.size(); ++i) {
    PyObject* result = THPVariable_Wrap(std::move(results[i]).toTensor());
    if (!result) return nullptr;
    PyTuple_SET_ITEM(tuple.get(), i, result);
  }
  return tuple.release();
}

c10::OperatorHandle* op_in(PyObject* capsule) {
  return static_cast<c10::OperatorHandle*>(PyCapsule_GetPointer(capsule, nullptr));
}

PyObject* call_op(PyObject* capsule, PyObject* const* objects, Py_ssize_t count) {
  HANDLE_TH_ERRORS
  const c10::OperatorHandle& op = *op_in(capsule);
  // These outlive the op's copy, because dropping C++'s last reference to a tensor takes the GIL.
  const Arguments arguments = arguments_from(objects, count, op.schema());
  if (arguments.empty()) Py_RETURN_NOTIMPLEMENTED;
  Stack stack(arguments.begin(), arguments.end());
  {
    const WithoutGil unlocked;
    op.callBoxed(stack);
  }
  return to_python(stack);
  END_HANDLE_TH_ERRORS
}

PyObject* call_linear(PyObject*, PyObject* const* objects, Py_ssize_t count) {
  HANDLE_TH_ERRORS
  static const c10::FunctionSchema schema =
      torch::schema("linear(Tensor x, Tensor weight, Tensor? bias) -> Tensor");
  const Arguments arguments = arguments_from(objects, count, schema);
  if (arguments.empty()) Py_RETURN_NOTIMPLEMENTED;
  Tensor output;
  {
    const WithoutGil unlocked;
    output = try_linear(arguments[0].toTensor(), arguments[1].toTensor(),
                        arguments[2].isNone() ? Tensor() : arguments[2].toTensor());
  }
  if (!output.defined()) Py_RETURN_NOTIMPLEMENTED;
  return THPVariable_Wrap(std::move(output));
  END_HANDLE_TH_ERRORS
}

PyMethodDef fast_method(const char* name,
                        PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) {
  return {name, reinterpret_cast<PyCFunction>(function), METH_FASTCALL, nullptr};
}

// Returns a function that calls the op of this qualified name.
PyObject* bind_op(PyObject*, PyObject* name) {
  HANDLE_TH_ERRORS
  static PyMethodDef method = fast_method("call_op", call_op);
  const char* text = PyUnicode_AsUTF8(name);
  if (!text) return nullptr;
  auto* op = new c10::OperatorHandle(c10::Dispatcher::singleton().findSchemaOrThrow(text, ""));
  THPObjectPtr capsule(PyCapsule_New(op, nullptr, [](PyObject* owner) { delete op_in(owner); }));
  return capsule ? PyCFunction_New(&method, capsule.get()) : nullptr;
  END_HANDLE_TH_ERRORS
}

}  // namespace
}  // namespace fusedops

// `used` keeps -fwhole-program from dropping this.
PyMODINIT_FUNC __attribute__((used)) PyInit__C() {
  static PyMethodDef methods[] = {{"bind_op", fusedops::bind_op, METH_O, nullptr},
                                  fusedops::fast_method("linear", fusedops::call_linear),
                                  {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fusedops._C", nullptr, -1, methods};
  PyObject* python_module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
  if (python_module) PyUnstable_Module_SetGIL(python_module, Py_MOD_GIL_NOT_USED);
#endif
  return python_module;
}
