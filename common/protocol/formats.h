/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The sizes of virgl's pixel formats, which the layout of a transfer depends on. */
#ifndef VMCG_PROTOCOL_FORMATS_H
#define VMCG_PROTOCOL_FORMATS_H

#include <linux/types.h>

/* A format stores blocks of width x height pixels. */
struct vmcg_format {
	__u8 width;
	__u8 height;
	__u8 bytes; /* 0 for one that is unknown, planar or ambiguous, and so cannot be moved */
};

static inline struct vmcg_format vmcg_format_block(__u8 width, __u8 height, __u8 bytes)
{
	struct vmcg_format block = {width, height, bytes};

	return block;
}

static inline struct vmcg_format vmcg_format_of(__u32 format)
{
	/* clang-format off */
	switch (format) {
	case 0: case 9 ... 11: case 23: case 64: case 69: case 74: case 82: case 95: case 130:
	case 139: case 147 ... 148: case 150: case 168 ... 169: case 177: case 181:
	case 201 ... 203: case 205 ... 207: case 312: case 318:
		return vmcg_format_block(1, 1, 1);
	case 5 ... 7: case 12 ... 13: case 16: case 48: case 52: case 56: case 60: case 65:
	case 70: case 75: case 83: case 91: case 96: case 120: case 122: case 133: case 135:
	case 141 ... 142: case 149: case 151 ... 152: case 154 ... 156: case 158:
	case 170 ... 171: case 178: case 182: case 185: case 189: case 204: case 208 ... 211:
	case 213 ... 215: case 242: case 247 ... 248: case 254: case 259 ... 261:
	case 311: case 313: case 319 ... 321:
		return vmcg_format_block(1, 1, 2);
	case 66: case 71: case 76: case 84: case 97: case 179: case 183: case 317:
		return vmcg_format_block(1, 1, 3);
	case 1 ... 4: case 8: case 17 ... 22: case 28: case 32: case 36: case 40: case 44:
	case 49: case 53: case 57: case 61: case 67 ... 68: case 72: case 77: case 85: case 87:
	case 92: case 98 ... 104: case 119: case 121: case 123 ... 125: case 128 ... 129:
	case 131 ... 132: case 134: case 136 ... 137: case 140: case 153: case 157:
	case 159 ... 160: case 162: case 172 ... 176: case 180: case 184: case 186: case 190:
	case 193: case 197: case 212: case 216 ... 219: case 221 ... 223: case 225:
	case 229 ... 233: case 243 ... 245: case 249 ... 250: case 253: case 267 ... 268:
	case 308:
		return vmcg_format_block(1, 1, 4);
	case 50: case 54: case 58: case 62: case 93: case 187: case 191:
		return vmcg_format_block(1, 1, 6);
	case 24: case 29: case 33: case 37: case 41: case 45: case 51: case 55: case 59: case 63:
	case 88: case 94: case 126: case 138: case 161: case 188: case 192: case 194: case 198:
	case 220: case 224: case 234 ... 238: case 246: case 251 ... 252:
		return vmcg_format_block(1, 1, 8);
	case 30: case 34: case 38: case 42: case 46: case 89: case 195: case 199:
		return vmcg_format_block(1, 1, 12);
	case 25: case 31: case 35: case 39: case 43: case 47: case 90: case 196: case 200:
	case 239 ... 241:
		return vmcg_format_block(1, 1, 16);
	case 26:
		return vmcg_format_block(1, 1, 24);
	case 27:
		return vmcg_format_block(1, 1, 32);
	case 14 ... 15: case 117 ... 118: case 227 ... 228:
		return vmcg_format_block(2, 1, 4);
	case 105 ... 106: case 109 ... 110: case 113 ... 114: case 143 ... 144: case 226:
	case 269 ... 272: case 275 ... 276:
		return vmcg_format_block(4, 4, 8);
	case 107 ... 108: case 111 ... 112: case 115 ... 116: case 145 ... 146: case 255 ... 258:
	case 273 ... 274: case 277 ... 279: case 293:
		return vmcg_format_block(4, 4, 16);
	case 280: case 294:
		return vmcg_format_block(5, 4, 16);
	case 281: case 295:
		return vmcg_format_block(5, 5, 16);
	case 282: case 296:
		return vmcg_format_block(6, 5, 16);
	case 283: case 297:
		return vmcg_format_block(6, 6, 16);
	case 127:
		return vmcg_format_block(8, 1, 1);
	case 284: case 298:
		return vmcg_format_block(8, 5, 16);
	case 285: case 299:
		return vmcg_format_block(8, 6, 16);
	case 286: case 300:
		return vmcg_format_block(8, 8, 16);
	case 287: case 301:
		return vmcg_format_block(10, 5, 16);
	case 288: case 302:
		return vmcg_format_block(10, 6, 16);
	case 289: case 303:
		return vmcg_format_block(10, 8, 16);
	case 290: case 304:
		return vmcg_format_block(10, 10, 16);
	case 291: case 305:
		return vmcg_format_block(12, 10, 16);
	case 292: case 306:
		return vmcg_format_block(12, 12, 16);
	default:
		return vmcg_format_block(1, 1, 0);
	}
	/* clang-format on */
}

#endif
