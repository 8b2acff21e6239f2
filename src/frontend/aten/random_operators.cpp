#include "frontend/aten/call.h"

namespace supple::aten {
namespace {

using C = const Call&;

Argument dropout(C c) {
  if (c.flag("train") && c.real("p", 0) > 0)
    throw CompileError("dropout while training is not supported; call eval() on the model");
  return c.self();
}

}  // namespace

Table random_operators() { return {{"dropout", dropout}, {"feature_dropout", dropout}}; }

}  // namespace supple::aten
