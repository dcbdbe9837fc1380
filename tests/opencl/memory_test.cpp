#include "tests/opencl/rig.hpp"

namespace vmcg::test {
namespace {

using Memory = OnDevice;
using Size3 = std::array<size_t, 3>;

constexpr Size3 corner{};

// Boxes of words. A Size3 is {words, rows, slices}.
void copy_box(const Words& from, Size3 from_size, Size3 from_at, Words& to, Size3 to_size, Size3 to_at,
              Size3 box) {
    const auto index = [](Size3 size, Size3 at, size_t y, size_t z) {
        return ((at[2] + z) * size[1] + at[1] + y) * size[0] + at[0];
    };
    for (size_t z = 0; z < box[2]; ++z) {
        for (size_t y = 0; y < box[1]; ++y) {
            std::copy_n(&from[index(from_size, from_at, y, z)], box[0], &to[index(to_size, to_at, y, z)]);
        }
    }
}

Size3 in_bytes(Size3 size) {
    return {size[0] * 4, size[1], size[2]};
}

// Around the largest command that carries its bytes, a piece, the window and one call.
TEST_F(Memory, CopiesOfEverySizeComeBackIntact) {
    for (const size_t count : {1, 16384, 16385, 65536, 65537, 524289, (5 << 20) + 3}) {
        const Words words = ramp(count, count);
        const cl::Buffer buffer = buffer_of(Words(count + 2, 7));
        queue.enqueueWriteBuffer(buffer, CL_FALSE, 4, bytes_of(words), words.data());
        Words expected(count + 2, 7);
        std::ranges::copy(words, expected.begin() + 1);
        EXPECT_TRUE(read(buffer) == expected) << count;
    }
}

TEST_F(Memory, AWriteTakesWhatAnEarlierReadBrings) {
    for (const size_t count : {8, 100000}) {
        const cl::Buffer from = buffer_of(ramp(count));
        const cl::Buffer to = buffer_of(Words(count));
        Words between(count);
        queue.enqueueReadBuffer(from, CL_FALSE, 0, bytes_of(between), between.data());
        queue.enqueueWriteBuffer(to, CL_FALSE, 0, bytes_of(between), between.data());
        EXPECT_TRUE(read(to) == ramp(count));
    }
}

TEST_F(Memory, RectanglesKeepTheirPitches) {
    for (const size_t side : {4, 40}) {
        const Size3 host{side + 3, side + 2, side + 1}, inner{side + 5, side + 4, side + 3},
            box{side, side, side};
        const Size3 host_at{2, 1, 1}, inner_at{1, 3, 2};
        const Words source = ramp(host[0] * host[1] * host[2]);
        Words expected(inner[0] * inner[1] * inner[2]);
        const cl::Buffer buffer = buffer_of(expected);
        queue.enqueueWriteBufferRect(buffer, CL_FALSE, in_bytes(inner_at), in_bytes(host_at), in_bytes(box),
                                     inner[0] * 4, inner[0] * inner[1] * 4, host[0] * 4,
                                     host[0] * host[1] * 4, source.data());
        copy_box(source, host, host_at, expected, inner, inner_at, box);
        EXPECT_TRUE(read(buffer) == expected);

        Words back(source.size());
        Words expected_back = back;
        queue.enqueueReadBufferRect(buffer, CL_TRUE, in_bytes(inner_at), corner, in_bytes(box), inner[0] * 4,
                                    inner[0] * inner[1] * 4, host[0] * 4, host[0] * host[1] * 4, back.data());
        copy_box(source, host, host_at, expected_back, host, corner, box);
        EXPECT_TRUE(back == expected_back);
    }
}

TEST_F(Memory, RectanglesOfOneBufferMayInterleaveButNotOverlap) {
    Words expected = ramp(64);
    const cl::Buffer buffer = buffer_of(expected);
    const auto copy = [&](Size3 from, Size3 to) {
        queue.enqueueCopyBufferRect(buffer, buffer, in_bytes(from), in_bytes(to), {12, 4, 1}, 32, 0, 32, 0);
    };
    copy({0, 1, 0}, {4, 2, 0});
    copy_box(ramp(64), {8, 8, 1}, {0, 1, 0}, expected, {8, 8, 1}, {4, 2, 0}, {3, 4, 1});
    EXPECT_CL_ERROR(CL_MEM_COPY_OVERLAP, copy({0, 1, 0}, {2, 4, 0}));
    EXPECT_EQ(read(buffer), expected);
}

TEST_F(Memory, ASubBufferSharesItsParentsBytesAndOutlivesItsHandle) {
    cl::Buffer parent = buffer_of(ramp(2048));
    const cl_buffer_region region{4096, 16};
    const cl::Buffer part = parent.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    queue.enqueueFillBuffer(part, cl_uint{9}, 4, 8);
    Words expected = ramp(2048);
    expected[1025] = expected[1026] = 9;
    EXPECT_EQ(read(parent), expected);
    parent = cl::Buffer();
    EXPECT_EQ(read(part), (Words{1025, 9, 9, 1028}));
}

TEST_F(Memory, AMapOfHostMemoryIsThatMemory) {
    for (const size_t count : {16, 100000}) {
        Words host = ramp(count);
        const cl::Buffer buffer(context, CL_MEM_USE_HOST_PTR, bytes_of(host), host.data());
        queue.enqueueFillBuffer(buffer, cl_uint{5}, 8, 4);
        void* mapped =
            queue.enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 4, bytes_of(host) - 4);
        ASSERT_EQ(mapped, &host[1]);
        EXPECT_EQ(buffer.getInfo<CL_MEM_MAP_COUNT>(), 1U);
        EXPECT_EQ(host[2], 5U);
        host.back() = 77;
        const Words expected = host;
        queue.enqueueUnmapMemObject(buffer, mapped);
        EXPECT_TRUE(read(buffer) == expected);
        EXPECT_CL_ERROR(CL_INVALID_VALUE, queue.enqueueUnmapMemObject(buffer, mapped));
    }
}

TEST_F(Memory, AMapThatDiscardsChangesOnlyItsOwnBytes) {
    const cl::Buffer buffer = buffer_of(ramp(4));
    auto* mapped =
        static_cast<cl_uint*>(queue.enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 4, 8));
    mapped[0] = mapped[1] = 0;
    queue.enqueueUnmapMemObject(buffer, mapped);
    EXPECT_EQ(read(buffer), (Words{1, 0, 0, 4}));
}

TEST_F(Memory, EveryKindOfImageIsWrittenCopiedFilledAndMapped) {
    const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
    const cl::Buffer under = buffer_of(Words(64));
    const std::vector<std::pair<cl_image_desc, Size3>> kinds{
        {{CL_MEM_OBJECT_IMAGE1D, 64}, {64, 1, 1}},
        {{CL_MEM_OBJECT_IMAGE1D_BUFFER, 64, 0, 0, 0, 0, 0, 0, 0, under()}, {64, 1, 1}},
        {{CL_MEM_OBJECT_IMAGE1D_ARRAY, 8, 0, 0, 5}, {8, 5, 1}},
        {{CL_MEM_OBJECT_IMAGE2D, 300, 200}, {300, 200, 1}},
        {{CL_MEM_OBJECT_IMAGE2D_ARRAY, 8, 6, 0, 3}, {8, 6, 3}},
        {{CL_MEM_OBJECT_IMAGE3D, 40, 30, 20}, {40, 30, 20}}};
    for (const auto& [description, size] : kinds) {
        SCOPED_TRACE(description.image_type);
        cl_int status = 0;
        const cl::Image2D image(clCreateImage(context(), 0, &format, &description, nullptr, &status));
        ASSERT_EQ(status, CL_SUCCESS);
        Words expected = ramp(size[0] * size[1] * size[2]);
        queue.enqueueWriteImage(image, CL_TRUE, corner, size, 0, 0, expected.data());
        queue.enqueueCopyImage(image, image, corner, {4, 0, 0}, {2, size[1], size[2]});
        copy_box(Words(expected), size, corner, expected, size, {4, 0, 0}, {2, size[1], size[2]});
        queue.enqueueFillImage(image, cl_uint4{{1, 2, 3, 4}}, {size[0] - 3, size[1] - 1, size[2] - 1},
                               {3, 1, 1});
        std::fill_n(expected.rbegin(), 3, 0x04030201);

        size_t row_pitch = 0;
        size_t slice_pitch = 0;
        auto* mapped =
            static_cast<cl_uint*>(queue.enqueueMapImage(image, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, {1, 0, 0},
                                                        {2, size[1], size[2]}, &row_pitch, &slice_pitch));
        cl_uint& last_row = mapped[((size[1] - 1) * row_pitch + (size[2] - 1) * slice_pitch) / 4];
        EXPECT_EQ(last_row, expected[expected.size() - size[0] + 1]);
        last_row = expected[expected.size() - size[0] + 1] = 0;
        queue.enqueueUnmapMemObject(image, mapped);

        const cl::Buffer packed = buffer_of(Words(expected.size()));
        queue.enqueueCopyImageToBuffer(image, packed, corner, size, 0);
        EXPECT_TRUE(read(packed) == expected);
        queue.enqueueCopyBufferToImage(buffer_of(ramp(expected.size(), 9)), image, 0, corner, size);
        queue.enqueueReadImage(image, CL_TRUE, corner, size, 0, 0, expected.data());
        EXPECT_TRUE(expected == ramp(expected.size(), 9));
    }
    EXPECT_EQ(read(under), ramp(64, 9));
}

TEST_F(Memory, AnImageIsMadeFromRowsWithGaps) {
    Words host = ramp(5 * 3);
    const cl::Image2D image(context, CL_MEM_COPY_HOST_PTR, {CL_RGBA, CL_UNSIGNED_INT8}, 2, 3, 20,
                            host.data());
    Words back(3 * 3);
    queue.enqueueReadImage(image, CL_TRUE, corner, {2, 3, 1}, 12, 0, back.data());
    EXPECT_EQ(back, (Words{1, 2, 0, 6, 7, 0, 11, 12, 0}));
}

TEST_F(Memory, BadInputGetsItsErrorAndTheContextGoesOn) {
    cl::Buffer buffer = buffer_of(ramp(1024));
    const cl::Image2D image(context, 0, {CL_RGBA, CL_UNSIGNED_INT8}, 4, 4);
    const Rig other;
    Words room(1024);
    const cl_buffer_region odd{1, 4};
    EXPECT_CL_ERROR(CL_INVALID_BUFFER_SIZE, cl::Buffer(context, 0, SIZE_MAX));
    EXPECT_CL_ERROR(CL_INVALID_HOST_PTR, cl::Buffer(context, CL_MEM_USE_HOST_PTR, 4));
    EXPECT_CL_ERROR(CL_MISALIGNED_SUB_BUFFER_OFFSET,
                    buffer.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &odd));
    EXPECT_CL_ERROR(CL_INVALID_VALUE, queue.enqueueReadBuffer(buffer, CL_TRUE, 1, 4096, room.data()));
    EXPECT_CL_ERROR(CL_INVALID_VALUE, queue.enqueueWriteBuffer(buffer, CL_TRUE, SIZE_MAX, 2, room.data()));
    EXPECT_CL_ERROR(CL_INVALID_VALUE, queue.enqueueFillBuffer(buffer, cl_uint{}, 2, 4));
    EXPECT_CL_ERROR(CL_INVALID_CONTEXT, other.read(buffer));
    EXPECT_CL_ERROR(CL_INVALID_OPERATION, read(cl::Buffer(context, CL_MEM_HOST_NO_ACCESS, 4)));
    EXPECT_CL_ERROR(CL_INVALID_IMAGE_SIZE, cl::Image2D(context, 0, {CL_RGBA, CL_FLOAT}, 1 << 30, 1));
    EXPECT_CL_ERROR(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, cl::Image2D(context, 0, {CL_RGB, CL_FLOAT}, 1, 1));
    EXPECT_CL_ERROR(CL_INVALID_VALUE,
                    queue.enqueueReadImage(image, CL_TRUE, {1, 0, 0}, {4, 1, 1}, 0, 0, room.data()));
    EXPECT_EQ(clEnqueueReadBuffer(queue(), image(), CL_TRUE, 0, 4, room.data(), 0, nullptr, nullptr),
              CL_INVALID_MEM_OBJECT);
    EXPECT_EQ(clRetainMemObject(reinterpret_cast<cl_mem>(queue())), CL_INVALID_MEM_OBJECT);
    EXPECT_EQ(read(buffer), ramp(1024));
}

}  // namespace
}  // namespace vmcg::test
