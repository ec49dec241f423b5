from fairattn.data.splits.assemble import check_readable as check_readable
