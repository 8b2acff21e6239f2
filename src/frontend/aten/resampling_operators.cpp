#include "frontend/aten/call.h"

namespace supple::aten {

Table resampling_operators() { return {}; }

}  // namespace supple::aten
