#include <set>

#include "frontend/aten/complex.h"
#include "ops/fourier.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/special_functions.h"

namespace supple::aten {
namespace {

using C = const Call&;
using Z = ops::Complex;
using enum FourierKind;
using ops::Scaling;

bool is_complex(const Argument& argument) { return argument.find<Complex>() != nullptr; }
int rank_of(const Argument& x) {
  return is_complex(x) ? x.as<Complex>().pairs.rank() - 1 : x.as<Tensor>().rank();
}

Value real_input(C c) {
  if (is_complex(c["self"])) throw CompileError("needs a real tensor, but has a complex one");
  return build::convert(c.x(), float_type(c.self().dtype()));
}

Value complex_input(C c) {
  return is_complex(c["self"]) ? c["self"].as<Complex>().pairs.read()
                               : Z::of_real(real_input(c)).pairs();
}

/// PyTorch lays a transform out as its library finds convenient.
Argument result(Value x, bool is_pairs) {
  const Tensor tensor = Tensor(x).with_guessed_layout();
  return is_pairs ? Argument(Complex{tensor}) : tensor;
}

Value conjugated(Value pairs) { return ops::conjugate(Z::of_pairs(pairs)).pairs(); }

struct Transform {
  FourierKind kind;  // along the last of the axes
  bool is_inverse;
  Scaling scaling;
  Axes axes;
  Sizes lengths;
};

Argument transform(C c, const Transform& t) {
  // The real transforms have one direction each, and conjugates give the other.
  const bool is_reversed = t.kind == (t.is_inverse ? FromReal : ToReal);
  const FourierKind others = t.is_inverse != is_reversed ? Inverse : Forward;
  Value x = t.kind == FromReal ? real_input(c) : complex_input(c);
  const auto along = [&](size_t i, FourierKind kind) {
    x = ops::fourier(x, t.axes[i], t.lengths[i], kind, t.scaling);
  };
  if (t.axes.empty() && t.kind >= FromReal) throw CompileError("needs at least one dimension");
  const size_t count = t.axes.size() - (t.kind >= FromReal ? 1 : 0);
  if (t.kind == FromReal) along(count, FromReal);
  if (t.kind == ToReal && is_reversed) x = conjugated(x);
  for (size_t i = count; i-- > 0;) along(i, others);
  if (t.kind == FromReal && is_reversed) x = conjugated(x);
  if (t.kind == ToReal) along(count, ToReal);
  return result(x, t.kind != ToReal);
}

/// Without `dim`, the last `count` axes.
Axes axes_of(C c, int64_t count) {
  std::vector<int64_t> given = c.integers("dim");
  for (int64_t axis = -count; axis < 0 && !c.has("dim"); ++axis) given.push_back(axis);
  Axes axes;
  axes.reserve(given.size());
  for (const int64_t axis : given) axes.push_back(normalize_axis(axis, rank_of(c["self"])));
  return axes;
}

/// The axes and their lengths. One that is missing or -1 follows from the input.
Transform along_axes(C c, FourierKind kind, bool is_inverse, Scaling scaling, Sizes lengths) {
  const Axes axes = axes_of(c, c.has("s") ? std::ssize(lengths) : rank_of(c["self"]));
  if (std::set(axes.begin(), axes.end()).size() != axes.size())
    throw CompileError("the dimensions {} must differ", axes);
  if (lengths.empty()) lengths.assign(axes.size(), -1);
  if (lengths.size() != axes.size())
    throw CompileError("needs one length for each of the dimensions {}", axes);
  const Shape shape = is_complex(c["self"]) ? complex_input(c).shape() : c.self().shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size own = shape[axes[i]];
    const bool is_half = kind == ToReal && i + 1 == axes.size();
    if (!c.has("n"))
      lengths[i] = select(eq(lengths[i], -1), is_half ? (own - 1) * 2 : own, lengths[i]);
  }
  return {kind, is_inverse, scaling, axes, lengths};
}

/// The functions of torch.fft, in one, two or any number of dimensions.
auto function(FourierKind kind, bool is_inverse) {
  return [=](C c) {
    const std::string norm = c.has("norm") ? c.text("norm") : "backward";
    if (norm != "backward" && norm != "forward" && norm != "ortho")
      throw CompileError("there is no normalization '{}'", norm);
    const Scaling scaling = norm == "ortho"                      ? Scaling::Root
                            : (norm == "backward") == is_inverse ? Scaling::Length
                                                                 : Scaling::None;
    return transform(c, along_axes(c, kind, is_inverse, scaling, c.sizes(c.has("n") ? "n" : "s")));
  };
}

/// The operators that those are made of.
Argument primitive(C c, FourierKind kind, bool is_inverse) {
  const int64_t scaling = c.integer("normalization");
  if (scaling < 0 || scaling > 2) throw CompileError("there is no normalization {}", scaling);
  Transform t = along_axes(c, kind, is_inverse, static_cast<Scaling>(scaling), {});
  if (kind == ToReal && !t.lengths.empty()) t.lengths.back() = c.size("last_dim_size");
  return transform(c, t);
}

auto shift(bool is_inverse) {
  return [=](C c) {
    Value x = c.x();
    for (const int axis : axes_of(c, x.rank()))
      x = ops::roll(x, axis, floor_div(x.size(axis) + (is_inverse ? 1 : 0), 2));
    return result(x, false);
  };
}

auto frequencies(bool is_one_sided) {
  return [=](C c) {
    const Size n = c.size("n"), k = build::axis_variable(0);
    const Value cycles = is_one_sided ? build::iota(c.graph, {floor_div(n, 2) + 1}, k)
                                      : build::iota(c.graph, {n}, k - n * ge(k * 2, n));
    Value span = ops::scalar(c.graph, DType::F64, n);
    if (c.has("d")) span = span * c["d"].value(c.graph, DType::F64);
    const DType dtype = c.dtype(DType::F32);
    return build::convert(cycles, dtype) * build::convert(1 / span, dtype);
  };
}

template <class Formula>
auto window(Formula formula) {
  return [=](C c) {
    const Size length = c.size("window_length");
    const Value points =
        ops::window_points(c.graph, length, !c.has("periodic") || c.flag("periodic"));
    const Value is_single = ops::scalar(c.graph, DType::Bool, eq(length, 1));
    return build::convert(ops::where(is_single, ops::like(points, 1), formula(points, c)),
                          c.dtype(DType::F32));
  };
}

Value hamming(Value points, C c) {
  return ops::cosine_window(points, {c.real("alpha", 0.54), -c.real("beta", 0.46)});
}

Value kaiser(Value points, C c) {
  const Value beta = ops::like(points, c.real("beta", 12));
  const Value height = ops::apply(Op::Sqrt, (points - points * points) * 4);
  return ops::bessel_i(0, false, beta * height) / ops::bessel_i(0, false, beta);
}

/// What stft and istft share.
struct Framing {
  explicit Framing(C c)
      : length(c.size("n_fft")),
        hop(c.size("hop_length", floor_div(length, 4))),
        width(c.size("win_length", length)),
        dtype(promoted_part_type({c["self"], c["window"]})) {
    c.graph.require(both(gt(hop, 0), both(gt(width, 0), le(width, length))),
                    "needs 0 < hop_length and 0 < win_length <= n_fft, but they are ", hop, ", ",
                    width, " and ", length);
    window = parts_of(c.graph, c.has("window") ? c["window"] : Size(1), dtype);
    if (c.has("window")) {
      c.graph.require(window.re.rank() == 1 ? eq(window.re.size(0), width) : 0, "the window ",
                      window.re.shape(), " must have win_length = ", width, " elements");
    }
    window = window.map([&](Value x) {
      return ops::fit_axis(ops::broadcast_to(x, {width}), 0, length, floor_div(length - width, 2));
    });
  }

  Size length, hop, width;
  DType dtype;
  Z window;
};

Argument stft(C c) {
  const Framing f(c);
  const int rank = rank_of(c["self"]);
  const bool is_real = !is_complex(c["self"]) && !is_complex(c["window"]);
  const bool is_one_sided = c.has("onesided") ? c.flag("onesided") : is_real;
  if (rank != 1 && rank != 2) throw CompileError("needs rank 1 or 2, but has {}", rank);
  if (is_real && !c.has("return_complex")) throw CompileError("a real signal needs return_complex");
  if (is_one_sided && !is_real) throw CompileError("a complex signal has no one-sided spectrum");
  const auto cut = [&](Value x) {
    const auto pad = [&](Size each) {
      const std::string mode = c.text("pad_mode");
      return mode.empty() || mode == "constant"
                 ? ops::fit_axis(x, 1, x.size(1) + each * 2, each)
                 : ops::pad_from_self(x, 1, each, each, ops::border_named(mode));
    };
    if (rank == 1) x = ops::unsqueeze(x, 0);
    if (c.flag("center")) x = pad(floor_div(f.length, 2));
    const Size time = x.size(1);
    c.graph.require(le(f.length, time), "n_fft is ", f.length, ", but the signal has only ", time,
                    " samples");
    const bool is_aligned = c.flag("align_to_window") && !c.flag("center");
    if (is_aligned) x = pad(floor_div(f.length - f.width, 2));
    const Size count = floor_div(time - (is_aligned ? f.width : f.length), f.hop) + 1;
    return ops::frames(x, count, f.length, f.hop);
  };
  const Z signal = parts_of(c.graph, c["self"], f.dtype);
  Value x = is_real ? cut(signal.re) * f.window.re : (signal.map(cut) * f.window).pairs();
  if (is_real && !is_one_sided) x = Z::of_real(x).pairs();
  x = ops::fourier(x, 2, f.length, is_one_sided ? FromReal : Forward,
                   c.flag("normalized") ? Scaling::Root : Scaling::None);
  // A view, so that arithmetic on the spectrum is free to keep the frames' order.
  Tensor spectrum = Tensor(x).with_guessed_layout().permute({0, 2, 1, 3});
  if (rank == 1) spectrum = spectrum.select(0, 0);
  return c.integer("return_complex", 1) != 0 ? Argument(Complex{spectrum}) : spectrum;
}

Argument istft(C c) {
  if (!is_complex(c["self"])) throw CompileError("needs a complex spectrum");
  const Framing f(c);
  const int rank = rank_of(c["self"]);
  if (rank != 2 && rank != 3) throw CompileError("needs rank 2 or 3, but has {}", rank);
  const bool is_real = !c.flag("return_complex");
  if (is_real && is_complex(c["window"]))
    throw CompileError("a complex window needs return_complex");
  if (!is_real && c.flag("onesided")) throw CompileError("a one-sided spectrum has a real signal");
  Value x = complex_input(c);
  x = ops::swap_axes(rank == 2 ? ops::unsqueeze(x, 0) : x, 1, 2);
  const Size count = x.size(1), terms = x.size(2);
  const Size is_half = eq(terms, floor_div(f.length, 2) + 1), is_whole = eq(terms, f.length);
  const Size fits = c.flag("onesided")              ? is_half
                    : c.has("onesided") || !is_real ? is_whole
                                                    : either(is_half, is_whole);
  c.graph.require(both(fits, gt(count, 0)), "a spectrum of ", terms, " frequencies and ", count,
                  " frames does not fit n_fft = ", f.length);
  c.graph.require(le(f.hop, f.width), "hop_length ", f.hop, " exceeds win_length ", f.width);
  x = ops::fourier(x, 2, f.length, is_real ? ToReal : Inverse,
                   c.flag("normalized") ? Scaling::Root : Scaling::Length);
  x = build::convert(x, f.dtype);

  const Size start = c.integer("center", 1) != 0 ? floor_div(f.length, 2) : 0;
  const Size available = (count - 1) * f.hop + f.length - start;
  const Size length = c.size("length", available - start), kept = min(length, available);
  c.graph.require(gt(length, 0), "the signal would have ", length, " samples");
  const auto add_up = [&](Value frames) {
    return ops::slice(ops::overlap_add(frames, f.hop), 1, {start, kept});
  };
  const Z envelope = (f.window * f.window).map([&](Value squares) {
    return add_up(ops::broadcast_to(squares, {1, count, f.length}));
  });
  const Value weight =
      is_complex(c["window"]) ? ops::magnitude(envelope) : ops::apply(Op::Abs, envelope.re);
  const Value has_gap = ops::reduce(ops::less(weight, ops::like(weight, 1e-11)), Op::Or, {{0, 1}});
  c.graph.require(eq(ops::size_from(has_gap, "gap"), 0),
                  "the windows add up to zero somewhere, so the signal cannot be recovered");
  x = is_real ? add_up(x * f.window.re) / envelope.re
              : ((Z::of_pairs(x) * f.window).map(add_up) / envelope).pairs();
  x = ops::fit_axis(x, 1, length);
  return result(rank == 2 ? build::reshape(x, ops::without_axis(x.shape(), 0)) : x, !is_real);
}

}  // namespace

Table fourier_operators() {
  Table table = {
      {"_fft_c2c", [](C c) { return primitive(c, Forward, !c.flag("forward")); }},
      {"_fft_c2r", [](C c) { return primitive(c, ToReal, true); }},
      {"_fft_r2c",
       [](C c) { return primitive(c, c.flag("onesided") ? FromReal : Forward, false); }},
      {"bartlett_window", window([](Value t, C) { return -ops::apply(Op::Abs, t * 2 - 1) + 1; })},
      {"blackman_window",
       window([](Value t, C) { return ops::cosine_window(t, {0.42, -0.5, 0.08}); })},
      {"fft_fftfreq", frequencies(false)},
      {"fft_fftshift", shift(false)},
      {"fft_ifftshift", shift(true)},
      {"fft_rfftfreq", frequencies(true)},
      {"hamming_window", window(hamming)},
      {"hann_window", window([](Value t, C) { return ops::cosine_window(t, {0.5, -0.5}); })},
      {"istft", istft},
      {"kaiser_window", window(kaiser)},
      {"stft", stft},
  };
  const auto add = [&](std::initializer_list<const char*> names, FourierKind kind,
                       bool is_inverse) {
    for (const char* name : names) table[name] = function(kind, is_inverse);
  };
  add({"fft_fft", "fft_fft2", "fft_fftn"}, Forward, false);
  add({"fft_ifft", "fft_ifft2", "fft_ifftn"}, Inverse, true);
  add({"fft_rfft", "fft_rfft2", "fft_rfftn"}, FromReal, false);
  add({"fft_irfft", "fft_irfft2", "fft_irfftn"}, ToReal, true);
  add({"fft_hfft", "fft_hfft2", "fft_hfftn"}, ToReal, false);
  add({"fft_ihfft", "fft_ihfft2", "fft_ihfftn"}, FromReal, true);
  return table;
}

}  // namespace supple::aten
