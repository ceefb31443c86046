#pragma once

#include "arrays.h"

namespace feedline {

void bind_ctf(nb::module_& module);

}  // namespace feedline
