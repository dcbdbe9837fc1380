// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <xen/page.h>

#include "common/protocol/xenbus.h"
#include "grants.h"

static_assert(PAGE_SIZE == VMCG_PAGE_BYTES, "vmcg.ko needs a kernel with pages of 4 KiB");

static void write_directory(struct vmcg_grants *grants)
{
	struct vmcg_directory *directory = grants->memory + grants->channel_pages * PAGE_SIZE;
	unsigned int i;

	for (i = 0; i < grants->channel_pages; i++)
		directory[i / VMCG_DIRECTORY_REFS].refs[i % VMCG_DIRECTORY_REFS] = grants->refs[i];
	for (i = grants->channel_pages + 1; i < grants->granted; i++)
		directory++->next = grants->refs[i];
}

int vmcg_grants_init(struct vmcg_grants *grants, domid_t backend, size_t bytes)
{
	const unsigned int channel_pages = bytes / PAGE_SIZE;
	const unsigned int count = channel_pages + DIV_ROUND_UP(channel_pages, VMCG_DIRECTORY_REFS);

	grants->channel_pages = channel_pages;
	grants->pages = kvcalloc(count, sizeof(*grants->pages), GFP_KERNEL);
	grants->refs = kvcalloc(count, sizeof(*grants->refs), GFP_KERNEL);
	if (!grants->pages || !grants->refs)
		return -ENOMEM;

	while (grants->allocated < count) {
		/* Connecting is tried again later, so it is no reason to kill a process. */
		struct page *page =
			alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);

		if (!page)
			return -ENOMEM;
		grants->pages[grants->allocated++] = page;
	}
	grants->memory = vmap(grants->pages, count, VM_MAP, PAGE_KERNEL);
	if (!grants->memory)
		return -ENOMEM;

	while (grants->granted < count) {
		const bool read_only = grants->granted >= channel_pages;
		int ref = gnttab_grant_foreign_access(
			backend, xen_page_to_gfn(grants->pages[grants->granted]), read_only);

		if (ref < 0)
			return ref;
		grants->refs[grants->granted++] = ref;
	}
	write_directory(grants);
	return 0;
}

grant_ref_t vmcg_grants_directory(const struct vmcg_grants *grants)
{
	return grants->refs[grants->channel_pages];
}

void vmcg_grants_end(struct vmcg_grants *grants, bool may_yet_map)
{
	while (grants->granted) {
		const unsigned int i = --grants->granted;

		/* Were the reference reused, a late worker would map a disk's or a network's page. */
		if (may_yet_map && gnttab_end_foreign_access_ref(grants->refs[i]))
			continue;
		/* The grant table drops this once the page is unmapped, even if we are unloaded. */
		get_page(grants->pages[i]);
		gnttab_end_foreign_access(grants->refs[i], grants->pages[i]);
	}
}

void vmcg_grants_free(struct vmcg_grants *grants)
{
	vunmap(grants->memory);
	while (grants->allocated)
		put_page(grants->pages[--grants->allocated]);
	kvfree(grants->pages);
	kvfree(grants->refs);
}
