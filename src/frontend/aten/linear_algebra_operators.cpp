#include "frontend/aten/call.h"

namespace supple::aten {

Table linear_algebra_operators() { return {}; }

}  // namespace supple::aten
