// Parses a field's numbers eight at a time with AVX2, if most have at most eight characters besides a minus.
//
// Both give false for any other field and for any mistake, which the plain parser then names; some values may have been
// written by then. `zeros` must come zeroed, and kSlack bytes past the end of the text must be readable.
#pragma once

#include "ctf/parse.h"

namespace feedline::ctf {

#ifdef __x86_64__
AVX2 bool parse_short_dense(std::string_view text, int64_t dim, float* zeros);
AVX2 bool parse_short_sparse(std::string_view text, int64_t dim, Room& room);
#else
inline bool parse_short_dense(std::string_view, int64_t, float*) { return false; }
inline bool parse_short_sparse(std::string_view, int64_t, Room&) { return false; }
#endif

}  // namespace feedline::ctf
