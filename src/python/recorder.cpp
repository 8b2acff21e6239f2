#include "recorder/recorder.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <nanobind/stl/unordered_map.h>
#include "frontend/aten/complex.h"
#include "frontend/aten/dispatch.h"
#include "python/bindings.h"
#include "python/exchange.h"
#include "size/text.h"

namespace nb = nanobind;

namespace supple::python {
namespace {

using aten::Argument;
using aten::Number;
using Kind = Number::Kind;

/// A weight, as the recorder sees it. Python keeps the tensor itself alive.
struct Held {
  explicit Held(nb::handle tensor) {
    BorrowedTensors borrowed(1);
    borrowed.add(tensor);
    const runtime::TensorView& view = borrowed.views()[0];
    dtype = view.dtype;
    shape.assign(view.shape.begin(), view.shape.end());
    for (const int64_t stride : view.strides) strides.emplace_back(stride / byte_width(dtype));
    const bool in_place = view.is_contiguous();
    data = std::make_shared<Data>(
        in_place ? Bytes(nullptr, view.data, runtime::byte_size(dtype, view.shape))
                 : runtime::pack(view),
        in_place);
  }

  DType dtype;
  Shape shape;
  Sizes strides;
  std::shared_ptr<const Data> data;
};

/// The pairs of a complex tensor, which Python sees without their last axis.
struct ComplexHandle : aten::Tensor {};

DType to_dtype(std::string_view name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (!dtype || is_coded(*dtype)) throw CompileError("the element type {} is not supported", name);
  return *dtype;
}

Number to_number(nb::handle object) {
  if (nb::isinstance<Number>(object)) return nb::cast<Number>(object);
  if (PyFloat_Check(object.ptr()) != 0) return {Kind::Real, Real(nb::cast<double>(object)).bits()};
  int64_t value = 0;
  if (!nb::try_cast(object, value))
    throw CompileError("{} is not supported as an argument", nb::repr(object).c_str());
  return {PyBool_Check(object.ptr()) != 0 ? Kind::Bool : Kind::Integer, value};
}

Argument to_argument(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<ComplexHandle>(object)) return aten::Complex{nb::cast<aten::Tensor>(object)};
  if (PyComplex_Check(object.ptr()) != 0) {
    return aten::ComplexNumber{PyComplex_RealAsDouble(object.ptr()),
                               PyComplex_ImagAsDouble(object.ptr())};
  }
  if (nb::isinstance<aten::Tensor>(object)) return nb::cast<aten::Tensor>(object);
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (!nb::isinstance<nb::list>(object)) return to_number(object);
  Argument::List items;
  for (const nb::handle item : object) items.push_back(to_argument(item));
  return items;
}

Argument::List to_list(nb::handle list) { return to_argument(list).as<Argument::List>(); }

/// A constant becomes a plain Python number.
nb::object from_number(const Number& number) {
  if (!number.value.is_constant()) return nb::cast(number);
  if (number.kind == Kind::Real) return nb::float_(number.real().value());
  return number.kind == Kind::Bool ? nb::object(nb::bool_(number.value != 0))
                                   : nb::object(nb::int_(number.value.value()));
}

nb::object from_argument(const Argument& argument) {
  if (const auto* tensor = argument.find<aten::Tensor>()) return nb::cast(*tensor);
  if (const auto* z = argument.find<aten::Complex>()) return nb::cast(ComplexHandle{z->pairs});
  if (const auto* number = argument.find<Number>()) return from_number(*number);
  if (argument.is_none()) return nb::none();
  nb::list items;
  for (const Argument& item : argument.as<Argument::List>()) items.append(from_argument(item));
  return items;
}

nb::list from_sizes(const Sizes& sizes) {
  nb::list items;
  for (const Size size : sizes) items.append(from_number({Kind::Integer, size}));
  return items;
}

/// On their elements, and not only on their sizes.
bool depends_on_inputs(Value value) {
  std::unordered_set<const Node*> seen;
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (next.is(Op::Input) || next.is(Op::Seed)) return true;
    if (seen.insert(&*next).second)
      pending.insert(pending.end(), next->operands.begin(), next->operands.end());
  }
  return false;
}

Kind result_kind(SizeOp op, const std::vector<Number>& operands) {
  if (op == SizeOp::Select) return operands[1].kind;
  if ((op >= SizeOp::IsZero && op <= SizeOp::Or) || op == SizeOp::RealLessEqual) return Kind::Bool;
  return op >= SizeOp::ToReal && op != SizeOp::RealToInt ? Kind::Real : Kind::Integer;
}

Number apply_size_op(std::string_view name, const nb::args& arguments) {
  const std::optional<SizeOp> op = size_op_named(name);
  if (!op || std::cmp_not_equal(arguments.size(), arity(*op)))
    throw InternalError("there is no size operation {}", name);
  std::vector<Number> numbers;
  Sizes operands;
  for (const nb::handle argument : arguments)
    operands.push_back(numbers.emplace_back(to_number(argument)).value);
  return {result_kind(*op, numbers), Size::apply(*op, operands)};
}

}  // namespace

void bind_recorder(nb::module_& scope) {
  scope.def("size_op", apply_size_op);
  scope.def("derive_unmodelled_layout", [](const nb::list& results, const nb::list& operands) {
    aten::derive_layout(to_argument(results), to_argument(operands), false);
  });

  nb::class_<Number>(scope, "Number")
      .def("__init__", [](Number* self, nb::handle value) { new (self) Number(to_number(value)); })
      .def_prop_ro("kind", [](const Number& self) { return static_cast<int>(self.kind); })
      .def_prop_ro("constant",
                   [](const Number& self) {
                     return self.value.is_constant() ? from_number(self) : nb::none();
                   })
      .def("__str__", [](const Number& self) { return to_string(self.value); });

  nb::class_<aten::Tensor>(scope, "Tensor")
      .def_prop_ro("dtype", [](const aten::Tensor& self) { return info(self.dtype()).long_name; })
      .def_prop_ro("shape", [](const aten::Tensor& self) { return from_sizes(self.shape()); })
      .def_prop_ro("strides", [](const aten::Tensor& self) { return from_sizes(self.strides()); })
      .def("has_value_of", [](const aten::Tensor& self,
                              const aten::Tensor& other) { return self.read() == other.read(); })
      .def("depends_on_inputs",
           [](const aten::Tensor& self) { return depends_on_inputs(self.read()); });

  nb::class_<ComplexHandle, aten::Tensor>(scope, "ComplexTensor")
      .def_prop_ro("dtype",
                   [](const ComplexHandle& self) {
                     return self.dtype() == DType::F32 ? "complex64" : "complex128";
                   })
      .def_prop_ro("shape",
                   [](const ComplexHandle& self) {
                     return from_sizes(part_of(self.shape(), 0, self.rank() - 1));
                   })
      .def_prop_ro("strides", [](const ComplexHandle& self) {
        Sizes strides = part_of(self.strides(), 0, self.rank() - 1);
        for (Size& stride : strides) stride = floor_div(stride, 2);
        return from_sizes(strides);
      });

  nb::class_<Held>(scope, "Held").def(nb::init<nb::handle>(), nb::keep_alive<1, 2>());

  nb::class_<Recorder>(scope, "Recorder")
      .def(
          "__init__",
          [](Recorder* self, std::map<std::string, bool> forced, SymbolValues observed,
             const nb::object& example) {
            Observer::Runner run;
            if (!example.is_none()) run = std::bind_front(run_on_example, example);
            new (self) Recorder(std::move(forced), std::move(observed), std::move(run));
          },
          nb::arg("forced"), nb::arg("observed") = SymbolValues(),
          nb::arg("example").none() = nb::none())
      .def("add_state",
           [](Recorder& self, const std::string& name, std::string_view dtype,
              const std::vector<int64_t>& shape) {
             return self.add_state(name, to_dtype(dtype), shape);
           })
      .def("release_example", &Recorder::release_example)
      .def_prop_ro("graph", &Recorder::graph)
      .def("observed", &Recorder::observed)
      .def("written_held", &Recorder::written_held)
      .def("add_input",
           [](Recorder& self, const std::string& name, std::string_view dtype,
              const std::vector<int64_t>& example, const std::vector<std::string>& symbols) {
             return self.add_input(name, to_dtype(dtype), example, symbols);
           })
      .def("add_number",
           [](Recorder& self, const std::string& name, nb::handle example) {
             return self.add_number(name, to_number(example));
           })
      .def(
          "add_held",
          [](Recorder& self, const Held& held) {
            return self.add_held(held.dtype, held.shape, held.strides, held.data);
          },
          nb::keep_alive<1, 2>())
      .def("call",
           [](Recorder& self, const std::string& op, const nb::dict& given,
              const std::string& line) {
             aten::Arguments arguments;
             for (const auto [key, value] : given) {
               const auto name = nb::cast<std::string>(key);
               arguments[name] =
                   name == "dtype" && !value.is_none() && !aten::part_type(to_argument(value))
                       ? to_dtype(nb::cast<std::string_view>(value))
                       : to_argument(value);
             }
             return from_argument(self.call(op, arguments, line));
           })
      .def("cond",
           [](Recorder& self, nb::handle predicate, const nb::callable& then,
              const nb::callable& otherwise, const std::string& line) {
             return from_argument(self.cond(
                 to_argument(predicate), [&] { return to_list(then()); },
                 [&] { return to_list(otherwise()); }, line));
           })
      .def("while_loop",
           [](Recorder& self, const nb::list& initial, const nb::callable& condition,
              const nb::callable& body, const std::string& line) {
             return from_argument(self.while_loop(
                 to_list(initial),
                 [&](const Argument::List& carried) {
                   return to_argument(condition(from_argument(carried)));
                 },
                 [&](const Argument::List& carried) {
                   return to_list(body(from_argument(carried)));
                 },
                 line));
           })
      .def("decide", [](const Recorder& self,
                        const Number& condition) { return self.decide(condition.value); })
      .def("branch", [](Recorder& self, const Number& condition,
                        const std::string& line) { return self.branch(condition.value, line); })
      .def("pin",
           [](Recorder& self, const Number& number, const std::string& line) {
             return from_number({number.kind, self.pin(number.value, line)});
           })
      .def("require",
           [](Recorder& self, nb::handle condition, const std::string& message,
              const std::string& line) { self.require(to_number(condition).value, message, line); })
      .def("simplify",
           [](const Recorder& self, const Number& number) {
             return from_number({number.kind, self.simplify(number.value)});
           })
      .def("example",
           [](const Recorder& self, const Number& number) {
             const std::optional<int64_t> value = self.graph().example_value(number.value);
             return value ? from_number({number.kind, *value}) : nb::none();
           })
      .def("finish", [](Recorder& self, const nb::list& results) { self.finish(to_list(results)); })
      .def("branches",
           [](const Recorder& self) {
             nb::dict answers;
             for (const Recorder::Branch& branch : self.branches())
               answers[to_str(branch.question)] = branch.answer;
             return answers;
           })
      .def("fingerprint", &Recorder::fingerprint)
      .def("discharge", &Recorder::discharge);
}

}  // namespace supple::python
