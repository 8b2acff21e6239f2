#include "frontend/aten/call.h"

namespace supple::aten {

Table statistics_operators() { return {}; }

}  // namespace supple::aten
