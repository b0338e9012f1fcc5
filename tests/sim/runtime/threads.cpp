// A thread runs until it must wait, and only then keeps a fiber to itself: a kernel without
// barriers runs on one stack. A warp goes as far as it can before another starts, so warps drift as
// far apart as the barriers allow, and a missing one shows in one of the two orders.

#include "tests/sim/runtime/threads.hpp"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include <boost/context/detail/fcontext.hpp>
#include <sim/hooks.hpp>

#include "tests/sim/runtime/state.hpp"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace tilemeans::sim {
namespace {

// Boost's bare switch, since its fiber class would be built and unwound for every thread.
using boost::context::detail::fcontext_t;
using boost::context::detail::transfer_t;

constexpr int most_threads = 1024;

struct Thread {
  uint3 index{};
  fcontext_t context = nullptr;  ///< Where it waits; null until it first does.
  unsigned mask = 0;
  WarpInstruction instruction = nullptr;
  void* record = nullptr;
  PendingCopies pending{};
};

/// Sets of lanes.
struct Warp {
  unsigned alive = 0;
  unsigned ready = 0;
  unsigned meeting = 0;
};

struct Block {
  const std::function<void()>* body = nullptr;
  std::span<unsigned char> shared{};
  bool backward = false;
  bool idle = false;
  int size = 0;
  int running = -1;
  int alive = 0;
  BlockVote arrived{};
  BlockVote last_vote{};
  int barrier_line = 0;
  std::array<Thread, most_threads> threads{};
  std::array<Warp, most_threads / warp_lanes> warps{};

  fcontext_t host = nullptr;
  std::array<fcontext_t, most_threads + 1> idle_fibers{};
  int idle_count = 0;

  int warp_count() const { return (size + warp_lanes - 1) / warp_lanes; }
};

constinit Block block;

void switch_to(fcontext_t target, fcontext_t* save_in) {
  const transfer_t back =
      boost::context::detail::jump_fcontext(target, static_cast<void*>(save_in));
  *static_cast<fcontext_t*>(back.data) = back.fctx;
}

/// Makes the next ready thread the running one, preferring the same warp.
Thread& take_next_thread() {
  int warp = block.running / warp_lanes;
  for (int tried = 0; block.running < 0 || block.warps[warp].ready == 0; ++tried) {
    if (tried == block.warp_count()) {
      violation("deadlock: threads wait at a barrier or warp instruction that others never reach");
    }
    warp = block.backward ? block.warp_count() - 1 - tried : tried;
    block.running = 0;
  }
  unsigned& ready = block.warps[warp].ready;
  const int lane = block.backward ? std::bit_width(ready) - 1 : std::countr_zero(ready);
  ready &= ~(1U << lane);
  block.running = warp * warp_lanes + lane;
  threadIdx = block.threads[block.running].index;
  return block.threads[block.running];
}

/// Runs the instruction that `rank` waits at and readies its lanes, if they have all come.
void try_warp_instruction(int rank) {
  const Thread& thread = block.threads[rank];
  Warp& warp = block.warps[rank / warp_lanes];
  const unsigned lanes = thread.mask & warp.alive;
  if ((warp.meeting & lanes) != lanes) return;
  std::array<void*, warp_lanes> records{};
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const Thread& peer = block.threads[rank - rank % warp_lanes + lane];
    if (peer.mask != thread.mask) return;
    if (peer.instruction != thread.instruction) violation("lanes meet at different instructions");
    records[lane] = peer.record;
  }
  if (thread.instruction != nullptr) thread.instruction(records.data());
  warp.meeting &= ~lanes;
  warp.ready |= lanes;
}

void try_barrier() {
  if (block.arrived.voters != block.alive) return;
  block.last_vote = block.arrived;
  block.arrived = {};
  for (int warp = 0; warp < block.warp_count(); ++warp) {
    block.warps[warp].ready = block.warps[warp].alive;
  }
}

/// As on hardware, a thread that has exited is no longer waited for.
void exit_thread() {
  const int lane = block.running % warp_lanes;
  Warp& warp = block.warps[block.running / warp_lanes];
  warp.alive &= ~(1U << lane);
  --block.alive;
  for (unsigned rest = warp.meeting; rest != 0; rest &= (rest - 1) & warp.meeting) {
    try_warp_instruction(block.running - lane + std::countr_zero(rest));
  }
  if (block.arrived.voters != 0) try_barrier();
}

[[noreturn]] void fiber_main(transfer_t from) {
  *static_cast<fcontext_t*>(from.data) = from.fctx;
  for (;;) {
    (*block.body)();
    exit_thread();
    fcontext_t next = block.alive == 0 ? block.host : take_next_thread().context;
    if (next != nullptr) switch_to(next, &block.idle_fibers[block.idle_count++]);
  }
}

/// A fiber that will start the running thread. Fibers last as long as the process.
fcontext_t idle_fiber() {
  if (block.idle_count > 0) return block.idle_fibers[--block.idle_count];
  constexpr std::size_t guard = 64 << 10;
  constexpr std::size_t bytes = 256 << 10;
  void* stack = mmap(nullptr, guard + bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) violation("the host has no room for a thread's stack");
  mprotect(stack, guard, PROT_NONE);
  // Staggered, or the tops of all stacks would compete for the same few cache sets.
  static std::size_t made = 0;
  const std::size_t usable = bytes - (made++ % 64) * 832;
  return boost::context::detail::make_fcontext(static_cast<char*>(stack) + guard + usable, usable,
                                               fiber_main);
}

void wait_until_ready() {
  Thread& self = block.threads[block.running];
  const Thread& next = take_next_thread();
  if (&next != &self)
    switch_to(next.context != nullptr ? next.context : idle_fiber(), &self.context);
}

void run_block() {
  for (int rank = 0; rank < block.size; ++rank) {
    Thread& thread = block.threads[rank];
    thread.context = nullptr;
    thread.pending.copies.clear();
    block.warps[rank / warp_lanes].alive |= 1U << (rank % warp_lanes);
  }
  for (Warp& warp : block.warps) warp.ready = warp.alive;
  if (!block.shared.empty()) std::memset(block.shared.data(), poison_byte, block.shared.size());
  block.alive = block.size;
  block.idle = false;
  take_next_thread();
  switch_to(idle_fiber(), &block.host);
  block.running = -1;
  ++state().counters.blocks;
  if (block.idle) ++state().counters.idle_blocks;
}

uint3 coordinates(std::uint64_t rank, dim3 extent) {
  return {static_cast<unsigned>(rank % extent.x), static_cast<unsigned>(rank / extent.x % extent.y),
          static_cast<unsigned>(rank / extent.x / extent.y)};
}

}  // namespace

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body,
              ThreadOrder order, std::int64_t launch) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  block.body = &body;
  block.size = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
  for (int rank = 0; rank < block.size; ++rank) {
    block.threads[rank].index = coordinates(rank, blockDim);
  }
  // On the heap and of just the size asked for, so that ASan sees an overrun.
  void* shared = nullptr;
  if (posix_memalign(&shared, 128, config.dynamicSmemBytes) != 0) violation("the host has no room");
  block.shared = {static_cast<unsigned char*>(shared), config.dynamicSmemBytes};

  // Bit parity rather than oddness, which would give a kernel the same order in every iteration of
  // a loop with an even number of launches.
  const bool alternating = order == ThreadOrder::alternating;
  const bool backward = alternating ? std::popcount(static_cast<std::uint64_t>(launch)) % 2 == 1
                                    : order == ThreadOrder::backward;
  const std::uint64_t blocks = std::uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  for (std::uint64_t i = 0; i < blocks; ++i) {
    blockIdx = coordinates(backward ? blocks - 1 - i : i, gridDim);
    block.backward = backward != (alternating && i % 2 == 1);
    run_block();
  }
  std::free(shared);
}

int thread_rank() {
  if (block.running < 0) violation("host code calls a device function");
  return block.running;
}

void note_idle_block() {
  thread_rank();
  block.idle = true;
}

void meet_warp(unsigned mask, WarpInstruction instruction, void* record) {
  const int rank = thread_rank();
  const unsigned lane = 1U << (rank % warp_lanes);
  if ((mask & lane) == 0) violation("a lane is missing from its own mask");
  Thread& thread = block.threads[rank];
  thread.mask = mask;
  thread.instruction = instruction;
  thread.record = record;
  block.warps[rank / warp_lanes].meeting |= lane;
  try_warp_instruction(rank);
  wait_until_ready();
}

BlockVote meet_block(bool vote, int line) {
  thread_rank();
  if (block.arrived.voters != 0 && line != block.barrier_line) {
    violation("threads of one block wait at different barriers");
  }
  block.barrier_line = line;
  ++block.arrived.voters;
  block.arrived.yes += vote ? 1 : 0;
  try_barrier();
  wait_until_ready();
  return block.last_vote;
}

PendingCopies& pending_copies() { return block.threads[thread_rank()].pending; }

std::span<unsigned char> block_shared_memory() { return block.shared; }

}  // namespace tilemeans::sim
