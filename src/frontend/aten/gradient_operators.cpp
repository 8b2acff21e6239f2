#include "frontend/aten/call.h"

namespace supple::aten {

Table gradient_operators() { return {}; }

}  // namespace supple::aten
