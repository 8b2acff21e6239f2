#include "frontend/aten/call.h"

namespace supple::aten {

Table recurrent_operators() { return {}; }

}  // namespace supple::aten
