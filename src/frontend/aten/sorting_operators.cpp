#include "frontend/aten/call.h"

namespace supple::aten {

Table sorting_operators() { return {}; }

}  // namespace supple::aten
