// Parses one sequence into room that its entry in the index has sized.
#pragma once

#include "ctf/tokens.h"
#include "instruction_set.h"

namespace feedline::ctf {

struct Room {
  float* values;
  int32_t* indices;    // sparse only: one for each value
  int32_t* row_sizes;  // sparse only: one for each sample
  int64_t samples, pairs;
};

struct Mistake {
  int64_t line;  // from the sequence's first
  int stream;    // -1 if it is in none
  std::string message;
};

// A NUL and kSlack readable bytes must follow `text`, so that loops need not check for its end. Uses the rooms up.
std::optional<Mistake> parse_sequence(std::string_view text, const std::vector<Stream>& streams, Room* rooms,
                                      InstructionSet set);

}  // namespace feedline::ctf
