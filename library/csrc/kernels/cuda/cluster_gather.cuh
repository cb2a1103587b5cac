// Lets every block of a cluster see one value from each of them, through shared memory.
#pragma once

#include "launch.cuh"

namespace fusedops::cuda {

constexpr int kMaxClusterBlocks = 16;

// The blocks send with st.async and wait on an mbarrier. A cluster-wide barrier would be simpler,
// but it also waits for every store to global memory that is under way.
//
// Every thread of the cluster must make the same calls, with a block-wide barrier between any two.
// Below sm_90 this is empty, and no cluster is launched: see resident_clusters.
class ClusterGather {
 public:
  __device__ void open() {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) {
      for (Inbox& inbox : inboxes().by_turn) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(&inbox.barrier)) : "memory");
      }
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }

  // Returns the values in the order of the blocks. They last until the next call.
  __device__ const Floats<2>* gather(Floats<2> own, int rank, int blocks) {
    // Calls alternate between two inboxes. A block sends for the call after next only when it has
    // everyone's value for the next, and by then everyone has read this one's.
    Inbox& inbox = inboxes().by_turn[calls_ % 2];
#if __CUDA_ARCH__ >= 900
    // No block may send to one that hasn't opened its inboxes.
    if (calls_ == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
    const uint32_t barrier = address(&inbox.barrier);
    if (threadIdx.x == 0) expect_bytes(barrier, blocks * sizeof(own));
    if (threadIdx.x < blocks) send(own, address(&inbox.values[rank]), barrier, threadIdx.x);
    wait(barrier, calls_ / 2 % 2);
#endif
    ++calls_;
    return inbox.values;
  }

 private:
  struct Inbox {
    Floats<2> values[kMaxClusterBlocks];
    uint64_t barrier;
  };
  struct Inboxes {
    Inbox by_turn[2];
  };

  static __device__ Inboxes& inboxes() {
    __shared__ Inboxes inboxes;
    return inboxes;
  }

#if __CUDA_ARCH__ >= 900
  static __device__ uint32_t address(const void* shared) {
    return __cvta_generic_to_shared(shared);
  }

  static __device__ uint32_t address_in(uint32_t block, uint32_t own_address) {
    uint32_t theirs;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(own_address), "r"(block));
    return theirs;
  }

  static __device__ void expect_bytes(uint32_t barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
  }

  static __device__ void send(Floats<2> value, uint32_t to, uint32_t barrier, uint32_t block) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];"
                 :
                 : "r"(address_in(block, to)), "l"(bit_cast<uint64_t>(value)),
                   "r"(address_in(block, barrier))
                 : "memory");
  }

  static __device__ void wait(uint32_t barrier, uint32_t parity) {
    uint32_t arrived = 0;
    while (!arrived) {
      asm volatile(
          "{ .reg .pred done;"
          "  mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%1], %2;"
          "  selp.u32 %0, 1, 0, done; }"
          : "=r"(arrived)
          : "r"(barrier), "r"(parity)
          : "memory");
    }
  }
#endif

  uint32_t calls_ = 0;
};

}  // namespace fusedops::cuda
