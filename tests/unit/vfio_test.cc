// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The vfio-user session and the PCI function, with the test as a client that is sometimes bad.
#include <sys/mman.h>

#include <gtest/gtest.h>

#include "hex.h"
#include "loopback.h"
#include "pci/function.h"
#include "unix_client.h"
#include "vfio/server.h"

namespace c2::test {
namespace {

using emu::vfio::Command;

struct Client {
	explicit Client(bool classic = false, bool negotiate = true)
		: function(loop, network, {{2, 0, 0, 0, 0, 1}, classic}), session(function)
	{
		if (negotiate)
			send(Command::version, hex("00000000"));
	}

	// Returns the errno, and leaves the reply's body in `reply`.
	u32 send(Command command, emu::ByteView body, std::span<emu::Fd> descriptors = {})
	{
		const auto &bytes =
			session.handle({9, command, u32(16 + body.size())}, body, descriptors)
				.bytes;
		const auto header = emu::from_bytes<emu::vfio::MessageHeader>(bytes);
		EXPECT_EQ(std::tuple(header.id, header.command, header.size),
			  std::tuple(9, command, bytes.size()));
		reply.assign(bytes.begin() + sizeof header, bytes.end());
		return header.error;
	}

	u32 access(u32 region, u64 offset, u32 count, const std::vector<u8> &data = {})
	{
		std::vector<u8> body = bytes(emu::vfio::RegionAccess{offset, region, count});
		emu::append(body, data);
		return send(data.empty() ? Command::region_read : Command::region_write, body);
	}

	std::vector<u8> read(u32 region, u64 offset, u32 count)
	{
		EXPECT_EQ(access(region, offset, count), 0U);
		return {reply.end() - count, reply.end()};
	}

	u32 map(u64 address, u64 size, u64 file_size)
	{
		emu::Fd file(memfd_create("guest", 0));
		EXPECT_EQ(ftruncate(file.get(), off_t(file_size)), 0);
		return send(Command::dma_map, bytes(emu::vfio::DmaMap{32, 3, 0, address, size}),
			    {&file, 1});
	}

	emu::EventLoop loop;
	Loopback network;
	emu::pci::Function function;
	emu::vfio::Session session;
	std::vector<u8> reply;
};

constexpr u32 config = VFIO_PCI_CONFIG_REGION_INDEX;

TEST(Vfio, TheVersionComesFirstAndOnce)
{
	Client client(false, false);
	EXPECT_EQ(client.send(Command::reset, {}), u32{EINVAL});
	EXPECT_EQ(client.send(Command::version, hex("01000000")), u32{ENOTSUP});
	EXPECT_EQ(client.send(Command::version, hex("00000000")), 0U);
	EXPECT_EQ(client.send(Command::version, hex("00000000")), u32{EINVAL});
	EXPECT_EQ(client.send(Command::reset, {}), 0U);
}

TEST(Vfio, OnlyTheExtendedAdapterHasCapabilities)
{
	Client extended, classic(true);
	EXPECT_EQ(classic.read(config, 0, 8), hex("b818 01b0 0000 0000"));
	EXPECT_EQ(extended.read(config, 0, 8), hex("b818 01b0 0000 1000"));
	EXPECT_EQ(extended.read(config, extended.read(config, 0x34, 1)[0], 8),
		  hex("09 50 08 00 43324558"));
	EXPECT_EQ(classic.read(4, 0x10000, 16), hex("43455048455553 00 00000004 00000012"));
}

TEST(Vfio, BarsCanBeSized)
{
	Client client(true);
	ASSERT_EQ(client.access(config, 0x20, 8, hex("ffffffffffffffff")), 0U);
	EXPECT_EQ(client.read(config, 0x20, 8), hex("0c0000f0 ffffffff"));
}

TEST(Vfio, BadAccessesFail)
{
	Client client;
	EXPECT_EQ(client.access(config, 255, 2), u32{EINVAL});
	EXPECT_EQ(client.access(1, 0, 4), u32{EINVAL});
	EXPECT_EQ(client.access(99, 0, 4), u32{EINVAL});
	EXPECT_EQ(client.access(4, ~u64{0}, 4), u32{EINVAL});
	EXPECT_EQ(client.access(4, 0, 1 << 20), u32{EINVAL});
	EXPECT_EQ(client.access(4, 0, 4, hex("00")), u32{EINVAL});
	EXPECT_EQ(client.send(Command::region_read, hex("00")), u32{EINVAL});
	EXPECT_EQ(client.send(Command(99), {}), u32{ENOTSUP});
	EXPECT_EQ(client.send(Command::set_irqs, bytes(emu::vfio::SetIrqs{20, 0x24, 2, 9, 2})),
		  u32{EINVAL});
}

TEST(Vfio, MapsMustFitTheirFileAndNotOverlap)
{
	Client client;
	EXPECT_EQ(client.map(0x10000, 0x2000, 0x1000), u32{EINVAL});
	EXPECT_EQ(client.map(~u64{0} - 0xfff, 0x2000, 0x2000), u32{EINVAL});
	EXPECT_EQ(client.map(0x10000, 0x2000, 0x2000), 0U);
	EXPECT_EQ(client.map(0x11000, 0x2000, 0x2000), u32{EEXIST});
	EXPECT_EQ(client.map(0xf000, 0x2000, 0x2000), u32{EEXIST});
	EXPECT_EQ(
		client.send(Command::dma_unmap, bytes(emu::vfio::DmaUnmap{24, 0, 0x10000, 0x2000})),
		0U);
	EXPECT_EQ(client.map(0x11000, 0x2000, 0x2000), 0U);
}

TEST(GuestMemory, AReadOnlyRangeRefusesWritesAndSharesItsFile)
{
	const emu::Fd file(memfd_create("guest", 0));
	ASSERT_EQ(ftruncate(file.get(), 0x2000), 0);
	emu::pci::GuestMemory memory;
	ASSERT_FALSE(memory.map({0x10000, 0x1000}, file, 0x1000, false));
	ASSERT_FALSE(memory.map({0x20000, 0x2000}, file, 0, true));
	EXPECT_TRUE(memory.from(0x10000, true).empty());
	EXPECT_EQ(memory.from(0x10010, false).size(), 0xff0U);
	EXPECT_EQ(memory.from(0x10000, false).data(), memory.from(0x21000, true).data());
	memory.unmap({0x20000, 0x2000});
	EXPECT_TRUE(memory.from(0x21000, false).empty());
	EXPECT_EQ(memory.from(0x10000, false)[0], 0);
}

TEST(Vfio, ThePolledPagesAreNotMappable)
{
	Client client(true);
	ASSERT_EQ(client.send(Command::region_info,
			      bytes(vfio_region_info{.argsz = 256, .index = 4})),
		  0U);
	using Areas = std::array<u64, 6>;
	EXPECT_EQ(emu::from_bytes<Areas>(std::span(client.reply).subspan(48)),
		  (Areas{0, 0x11000, 0x12000, 0x08001000 - 0x12000, 0x08002000,
			 0x10000000 - 0x08002000}));
}

struct VfioServer : testing::Test {
	~VfioServer() override { std::filesystem::remove(path); }

	static void send_zeros(const emu::Fd &client, std::size_t count)
	{
		const std::vector<u8> zeros(count);
		EXPECT_EQ(send(client.get(), zeros.data(), count, MSG_DONTWAIT), ssize_t(count));
	}

	// Not ECONNRESET, on which QEMU aborts.
	static bool reads_the_end(const emu::Fd &client)
	{
		u8 byte = 0;
		return recv(client.get(), &byte, 1, MSG_DONTWAIT) == 0;
	}

	void turn() { loop.turn(emu::Duration::zero()); }

	emu::EventLoop loop;
	Loopback network;
	emu::pci::Function function{loop, network, {{2, 0, 0, 0, 0, 1}, false}};
	std::string path = std::filesystem::temp_directory_path() / std::format("c2-{}", getpid());
	std::optional<emu::vfio::Server> server{std::in_place, loop, function, path};
};

TEST_F(VfioServer, ExitLeavesNothingUnread)
{
	const emu::Fd client = connect_to(path);
	turn();
	send_zeros(client, 16);
	server.reset();
	EXPECT_TRUE(reads_the_end(client));
}

TEST_F(VfioServer, ASecondClientReadsTheEnd)
{
	const emu::Fd first = connect_to(path);
	turn();
	const emu::Fd second = connect_to(path);
	send_zeros(second, 16);
	turn();
	EXPECT_TRUE(reads_the_end(second));
	EXPECT_FALSE(reads_the_end(first));
}

TEST_F(VfioServer, ADroppedClientReadsTheEnd)
{
	const emu::Fd client = connect_to(path);
	turn();
	send_zeros(client, std::size_t{5} * emu::vfio::max_transfer);
	turn();
	EXPECT_TRUE(reads_the_end(client));
}

} // namespace
} // namespace c2::test
