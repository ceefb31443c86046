#pragma once

#include "arrays.h"

namespace feedline {

void bind_record_formats(nb::module_& module);
void bind_spans(nb::module_& module);

}  // namespace feedline
