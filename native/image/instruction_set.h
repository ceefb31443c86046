// The CPU extensions that the image code may use. Every set gives the same bits.
#pragma once

namespace feedline {

enum class InstructionSet { kPortable, kAvx2 };

#ifdef __x86_64__
// Only functions with this mark use the extensions, so the library still loads on any x86-64.
#define AVX2 __attribute__((target("avx2,bmi,bmi2,movbe,popcnt")))

inline InstructionSet best_instruction_set() {
  const bool has_all =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  return has_all ? InstructionSet::kAvx2 : InstructionSet::kPortable;
}

template <typename Loop>
[[gnu::flatten, gnu::noinline]] AVX2 auto with_avx2(Loop loop) {
  return loop();
}

// Runs plain C++ as it is compiled for that set. BMI2's shifts, which take their count from any register, matter most.
template <typename Loop>
auto compiled_for(InstructionSet set, Loop loop) {
  return set == InstructionSet::kAvx2 ? with_avx2(loop) : loop();
}
#else
inline InstructionSet best_instruction_set() { return InstructionSet::kPortable; }

template <typename Loop>
auto compiled_for(InstructionSet, Loop loop) {
  return loop();
}
#endif

}  // namespace feedline
