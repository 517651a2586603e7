import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KTable;

/**
 * The auction with a table entry for each bid and each valid bid, as the views have them. A foreign-key join finds
 * the bids of an item that changes. A maximum cannot be subtracted from, so each item's valid bids are also a list.
 */
public final class JoinedAuction {
    public static void main(String[] arguments) {
        var auction = new Auction(arguments);
        KTable<String, Rows.Bid> bids = auction.takesMessages
            ? auction.bidMessages().selectKey((item, bid) -> bid.id()).toTable(Rows.table("bids", Rows.BID))
            : auction.bidRows();
        KTable<String, List<Rows.Bid>> validByItem = bids
            .join(auction.items, Rows.Bid::item, JoinedAuction::ifValid, Rows.table("valid", Rows.BID))
            .groupBy((id, bid) -> KeyValue.pair(bid.item(), bid), Grouped.with(Serdes.String(), Rows.BID))
            .aggregate(ArrayList::new, Rows::with, Rows::without, Rows.table("valid-by-item", Rows.BIDS))
            .filter((item, valid) -> !valid.isEmpty());
        auction.finish(validByItem);
    }

    private static Rows.Bid ifValid(Rows.Bid bid, Rows.Item item) {
        return item.accepts(bid) ? bid : null;
    }
}
