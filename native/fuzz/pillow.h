// Checks a decode against Pillow, which runs in a process of its own: the command in the variable PILLOW_ORACLE.
#pragma once

#include <unistd.h>

#include <cstdio>

#include "fuzz/picture.h"

namespace feedline {

class Pillow {
 public:
  Pillow() {
    int answers[2];
    if (pipe(answers)) std::abort();
    questions_ = popen((std::getenv("PILLOW_ORACLE") + (" " + std::to_string(answers[1]))).c_str(), "w");
    close(answers[1]);
    answers_ = fdopen(answers[0], "r");
  }

  // What we decode whole, Pillow must decode to the same pixels; and a crop must be the crop of those.
  void check(std::string_view file) {
    const uint64_t seed = std::hash<std::string_view>()(file);
    const Attempt whole{seed, false}, crop{seed, true, seed % 5 ? best_instruction_set() : InstructionSet::kPortable};
    const auto ours = whole.on(file), cropped = crop.on(file);
    if (!ours) return;
    const int64_t question[] = {static_cast<int64_t>(file.size()), whole.channels()};
    std::fwrite(question, sizeof question, 1, questions_);
    std::fwrite(file.data(), 1, file.size(), questions_);
    std::fflush(questions_);
    Size size;
    if (!std::fread(&size, sizeof size, 1, answers_)) std::abort();
    std::string theirs(size.width * size.height * whole.channels(), '\0');
    if (std::fread(theirs.data(), 1, theirs.size(), answers_) != theirs.size() || theirs != *ours) std::abort();
    const View view{reinterpret_cast<const uint8_t*>(theirs.data()), size, whole.channels(),
                    size.width * whole.channels()};
    if (cropped != crop.on(view)) std::abort();
  }

 private:
  std::FILE *questions_, *answers_;
};

}  // namespace feedline
