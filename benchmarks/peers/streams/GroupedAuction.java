import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KTable;

/**
 * The auction with all bids of an item in one table entry. Its tables share their key, so it needs no foreign-key
 * join, and for messages no repartitioning at all. In return, a change reads and writes all bids of its item.
 */
public final class GroupedAuction {
    public static void main(String[] arguments) {
        var auction = new Auction(arguments);
        var byItem = Rows.table("bids-by-item", Rows.BIDS);
        var grouping = Grouped.with(Serdes.String(), Rows.BID);
        KTable<String, List<Rows.Bid>> bids = auction.takesMessages
            ? auction.bidMessages().groupByKey(grouping).aggregate(ArrayList::new, Rows::with, byItem)
            : auction.bidRows()
                .groupBy((id, bid) -> KeyValue.pair(bid.item(), bid), grouping)
                .aggregate(ArrayList::new, Rows::with, Rows::without, byItem);
        auction.finish(auction.items.join(bids, GroupedAuction::valid, Rows.table("valid", Rows.BIDS)));
    }

    private static List<Rows.Bid> valid(Rows.Item item, List<Rows.Bid> bids) {
        List<Rows.Bid> valid = bids.stream().filter(item::accepts).toList();
        return valid.isEmpty() ? null : valid;
    }
}
